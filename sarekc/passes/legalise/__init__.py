"""Passes that rewrite what a target lacks in terms of what it has. They know no target: each target lists its own."""
