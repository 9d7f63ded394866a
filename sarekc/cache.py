"""The user's cache directory. If it is missing, read-only, full or damaged, a build is slower but still correct."""

import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = 4


def cache_directory() -> Path | None:
    """`SAREKC_CACHE_DIR`, else `sarekc` in the platform's cache directory; None for a user with no home."""
    if chosen := os.environ.get("SAREKC_CACHE_DIR"):
        return Path(chosen)
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    base = Path(os.environ.get(variable, ""))
    if not base.is_absolute():
        try:
            base = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
        except RuntimeError:
            return None
    return base / "sarekc"


def load(kind: str, key: str) -> bytes | None:
    """What `store` last kept under this kind and key, if it is still there and whole.

    `kind` starts the file's name. `key` is everything that the data was made from, of any length.
    """
    path, heading = _entry(kind, key)
    if path is None:
        return None
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(body) or not body.startswith(heading):
        return None
    return body[len(heading) :]


def store(kind: str, key: str, data: bytes) -> None:
    """Stores `data` if that is possible. A reader sees either the old entry or the new one, and never a partial one."""
    path, heading = _entry(kind, key)
    if path is None:
        return
    body = heading + data
    temporary = path.with_name(f"{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary.write_bytes(_checksum(body) + body)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _entry(kind: str, key: str) -> tuple[Path | None, bytes]:
    """The entry's file and its heading.

    The heading holds the whole key, so two keys that share a file are told apart.
    """
    heading = f"{sys.implementation.cache_tag} {len(key)} {key}".encode(errors="surrogatepass")
    directory = cache_directory()
    return directory and directory / f"{kind}-{_checksum(heading).hex()}", heading


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
