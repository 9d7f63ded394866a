"""Writes `STEM_TARGET_launcher.h`, for the targets whose launchers are not in `STEM.h`."""
