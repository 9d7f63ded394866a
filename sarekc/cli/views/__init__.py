"""Formats the results of commands as human-readable text."""
