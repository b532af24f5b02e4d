"""The cache on disk. It only ever saves time: what cannot be read or written is a miss.

An entry is a file that starts with a checksum of its key and its contents. It appears by
a rename, so processes need no lock.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

# The folder may be one that holds the user's own files too.
_SUFFIX = ".polyacc-cache"
_DEFAULT_MIB = 1024


def key(*parts: object) -> str:
    """A name for `parts`, each of which is bytes or has a `repr` that tells it apart."""
    whole = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        whole.update(hashlib.sha256(data).digest())
    return whole.hexdigest()


def load(name: str) -> bytes | None:
    try:
        with open(_folder() / (name + _SUFFIX), "rb") as file:
            # An entry is code that will run, so nobody else may have written it.
            status = os.fstat(file.fileno())
            is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if status.st_uid != os.geteuid() or is_shared:
                return None
            checksum, contents = file.readline(), file.read()
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
    except OSError:
        return None
    return contents if checksum == _checksum(name, contents) else None


def store(name: str, contents: bytes) -> None:
    limit = _limit()
    if len(contents) > limit:
        return
    with contextlib.suppress(OSError):
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # With the suffix, what a killed process leaves behind is evicted in its turn.
        descriptor, partial = tempfile.mkstemp(_SUFFIX, dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, contents) + contents)
            os.replace(partial, folder / (name + _SUFFIX))
        except BaseException:
            os.unlink(partial)
            raise
        _evict(folder, limit)


def _checksum(name: str, contents: bytes) -> bytes:
    return f"{key(name, contents)}\n".encode()


def _folder() -> Path:
    if chosen := os.environ.get("POLYACC_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(base):
        raise FileNotFoundError("there is no home folder")
    return Path(base, "polyacc", "python")


def _limit() -> int:
    text = os.environ.get("POLYACC_CACHE_MIB") or str(_DEFAULT_MIB)
    if not text.isdecimal():
        raise ValueError(f"POLYACC_CACHE_MIB={text!r} is not a whole number")
    return int(text) << 20


def _evict(folder: Path, limit: int) -> None:
    """Keeps the most recently used entries that fit in `limit` bytes."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)
