"""What a build leaves on disk: which files, with what in them, and whether those already there are current."""
