"""Merges the launches of a pipeline into fewer kernels. The entry point is `plan.fuse`.

Each launch becomes a *member*. Members that depend on each other only element by element form a *chain*, which one
thread runs from end to end (vertical fusion). Chains that do not depend on each other form a *group*, whose grids lie
end to end (horizontal fusion). Each group becomes one kernel, with a *section* for each chain.
"""
