"""Merges the launches of a pipeline into fewer kernels. `plan.fuse` is the way in."""
