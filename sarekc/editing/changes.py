"""Finds what has changed between two texts."""

from bisect import bisect_left


def changed_part(old: str, new: str) -> tuple[int, int]:
    """The start and the end of the shortest part of `old` that must be replaced to make `new`."""
    start = _common_length(old, new)
    return start, len(old) - _common_length(old[start:][::-1], new[start:][::-1])


def _common_length(first: str, second: str) -> int:
    return bisect_left(range(1, len(first) + 1), True, key=lambda length: not second.startswith(first[:length]))
