"""Handles a build's output files: their names, their contents, and whether those on disk are up to date."""
