"""Runs one call on several devices, and compares each result with the interpreter's."""
