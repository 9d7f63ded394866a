"""Lays results out as lines of text for a person to read."""
