"""The search of `sarekc tune`: tries the values of a program's `[@@tune]` constants on a device.

`usage` finds the constants that matter, and `search` decides what to try, in the order that `space` gives. It asks a
`bench` to build, check and time each candidate, and `isolation` keeps that bench in a process of its own, which a
candidate may crash.
"""
