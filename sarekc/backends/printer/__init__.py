"""Prints IR that a target's passes have made legal for it.

The classes here write the C family, and a target subclasses those that do not suit its language.
"""
