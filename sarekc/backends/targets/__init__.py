"""One dialect for each target."""
