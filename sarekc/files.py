"""Writes a set of files so that a failure leaves all of them unchanged."""

import errno
import os
import signal
import stat
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sarekc.stack import on_calling_thread

# These paths name an open descriptor, whose owner would not see a file that was renamed over it.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


class FileError(Exception):
    """A file cannot be read or written. The message is a single line."""


@contextmanager
def accessing(verb: str, path: str | Path) -> Iterator[None]:
    """Turns an `OSError` into a `FileError`, `cannot VERB PATH: why`.

    A closed pipe needs no message, and propagates.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as problem:
        raise FileError(f"cannot {verb} {path}: {problem.strerror or problem}") from problem


@on_calling_thread
def write_files(contents: Mapping[Path, bytes], folder: Path | None = None) -> None:
    """Writes each file under a temporary name, and renames them in order once all are complete.

    `folder` is created first if necessary. A symbolic link is followed, a device or a pipe is written in place, and a
    file that is replaced keeps its mode. All get the same time, so that Make finds none older than another.
    """
    in_place = [path for path in contents if _is_written_in_place(path)]
    # These come first because a pipe may block, and Ctrl-C must work while it does.
    for path in in_place:
        with accessing("write", path):
            path.write_bytes(contents[path])
    with _uninterrupted():
        _replace_all({path: data for path, data in contents.items() if path not in in_place}, folder)


def holds(path: Path, data: bytes) -> bool:
    """Tests whether a path is a regular file that already has these contents."""
    try:
        return path.is_file() and not str(path).startswith(_DESCRIPTORS) and path.read_bytes() == data
    except OSError:
        return False


def check_writable(path: Path) -> None:
    """Raises the `FileError` that `write_files` is likely to, for a command that has long work to do first."""
    if not _is_written_in_place(path):
        with accessing("write", path):
            folder = Path(os.path.realpath(path)).parent
            folder.stat()
            if not os.access(folder, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def _replace_all(contents: Mapping[Path, bytes], folder: Path | None) -> None:
    made: list[Path] = []
    staged: dict[Path, tuple[Path, Path]] = {}
    try:
        if folder is not None:
            with accessing("create", folder):
                made = [each for each in (folder, *folder.parents) if not each.exists()]
                folder.mkdir(parents=True, exist_ok=True)
        for path, data in contents.items():
            place = Path(os.path.realpath(path))
            staged[path] = place.with_name(f".sarekc-{os.urandom(8).hex()}.tmp"), place
            with accessing("write", path):
                _stage(*staged[path], data)
        _give_one_time([temporary for temporary, _ in staged.values()])
        for path, (temporary, place) in staged.items():
            with accessing("write", path):
                temporary.replace(place)
    except BaseException:
        for remove in (*(temporary.unlink for temporary, _ in staged.values()), *(each.rmdir for each in made)):
            with suppress(OSError):
                remove()
        raise


def _is_written_in_place(path: Path) -> bool:
    """Tests whether a path is a device, pipe or descriptor. It also rejects a folder or a read-only file up front."""
    with accessing("write", path):
        try:
            mode = path.stat().st_mode
        except FileNotFoundError:
            return False
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return not stat.S_ISREG(mode) or str(path).startswith(_DESCRIPTORS)


def _stage(temporary: Path, place: Path, data: bytes) -> None:
    with temporary.open("xb") as file:
        file.write(data)
    # There may be no old file, and some file systems have no modes.
    with suppress(OSError):
        temporary.chmod(stat.S_IMODE(place.stat().st_mode))


def _give_one_time(paths: Sequence[Path]) -> None:
    # The time is the file system's own, since a server's clock may differ from ours. Some do not let it be set.
    with suppress(OSError):
        for path in paths[:-1]:
            last = paths[-1].stat()
            os.utime(path, ns=(last.st_atime_ns, last.st_mtime_ns))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Defers SIGINT and SIGTERM until the end of the `with` block."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _: held.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
