"""One package for each target. A new package is found by its folder, and needs no other registration."""
