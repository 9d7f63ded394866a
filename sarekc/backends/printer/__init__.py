"""Prints IR that a target's passes have made legal for it. The classes here write the C family; a target may subclass them."""
