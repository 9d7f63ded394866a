"""The primary context of a GPU, which torch and CuPy also use, and the check of a driver call's status."""

import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import finalize

from sarekc.runtime.errors import ToolchainError


def checked(result: tuple[Any, ...]) -> Any:
    """Checks the status that a CUDA binding returns first, and returns the call's result if it has one."""
    if result[0]:
        raise ToolchainError(f"CUDA failed with {getattr(result[0], 'name', result[0])}")
    return result[-1]


class Context:
    """A context manager that makes the GPU's primary context current, and excludes other threads.

    The context is retained on first use.
    """

    def __init__(self, driver: Any, device: Any) -> None:
        self._driver, self._device = driver, device
        self.handle: Any = None
        self._lock = threading.RLock()

    def unless_current(self) -> AbstractContextManager[Any]:
        """In a thread that uses torch or CuPy the context is current already, and then the lock alone is needed."""
        status, current = self._driver.cuCtxGetCurrent()
        return self if status or self.handle is None or current != self.handle else self._lock

    def __enter__(self) -> Any:
        self._lock.acquire()
        try:
            if self.handle is None:
                self.handle = checked(self._driver.cuDevicePrimaryCtxRetain(self._device))
                finalize(self, self._driver.cuDevicePrimaryCtxRelease, self._device).atexit = False
            checked(self._driver.cuCtxPushCurrent(self.handle))
        except BaseException:
            self._lock.release()
            raise
        return self._driver

    def __exit__(self, *_: object) -> None:
        try:
            self._driver.cuCtxPopCurrent()
        finally:
            self._lock.release()
