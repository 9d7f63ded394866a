"""A mapping whose changes can be taken back, so that a branch costs what it changes and not a copy of everything."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class UndoableMap(Generic[K, V]):
    """Read `current` freely; change it only through `set`."""

    def __init__(self) -> None:
        self.current: dict[K, V] = {}
        self._replaced: list[tuple[K, tuple[V, ...]]] = []

    def set(self, key: K, value: V) -> None:
        self._replaced.append((key, (self.current[key],) if key in self.current else ()))
        self.current[key] = value

    def mark(self) -> int:
        return len(self._replaced)

    def rewind(self, mark: int) -> dict[K, V]:
        """Takes back all that was set since `mark`, and gives the last value of each such key."""
        last: dict[K, V] = {}
        while len(self._replaced) > mark:
            key, before = self._replaced.pop()
            last.setdefault(key, self.current[key])
            if before:
                self.current[key] = before[0]
            else:
                del self.current[key]
        return last
