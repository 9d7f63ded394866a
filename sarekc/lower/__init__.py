"""Lowers the typed tree to IR, by partial evaluation and monomorphisation.

Whatever is known at compile time is evaluated, and the rest is emitted as IR. Closures, generics, patterns and
recursion are all eliminated here, so the IR is first-order and monomorphic.
"""
