"""The disk cache of machine code. Whatever is wrong with it costs only a compile."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

MAX_BYTES = 512 * 2**20
"""Past this, the entries that were used longest ago are removed."""

_FORMAT = b"lanewise cache 1"
_SUFFIX = ".lwc"
_CHECKSUM_BYTES = 32
_SHARDS = 16
"""Entries spread evenly over this many sets by their name, so a write has to look at only one to keep the cap."""


def cached(kind: str, key_parts: Sequence[str | bytes], build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from the cache if possible. `key_parts` must hold all that the result depends on."""
    payload = read(kind, key_parts)
    if payload is None:
        payload = build()
        write(kind, key_parts, payload)
    return payload


def read(kind: str, key_parts: Sequence[str | bytes]) -> bytes | None:
    try:
        return _read(folder() / _entry_name(kind, key_parts))
    except OSError:
        return None


def write(kind: str, key_parts: Sequence[str | bytes], payload: bytes) -> None:
    with contextlib.suppress(OSError):
        _write(folder() / _entry_name(kind, key_parts), payload)


def folder() -> Path:
    if chosen := os.environ.get("LANEWISE_CACHE"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("lanewise", appauthor=False)


def _entry_name(kind: str, key_parts: Sequence[str | bytes]) -> str:
    digest = hashlib.sha256(_FORMAT)
    for part in key_parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return f"{digest.hexdigest()[:40]}-{kind}{_SUFFIX}"


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one entry copied over another is noticed."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    with open(path, "rb") as file:
        if not _is_private(os.fstat(file.fileno())):
            return None
        checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    if checksum != _checksum(path, payload):
        return None
    with contextlib.suppress(OSError):  # A read-only cache still serves.
        os.utime(path)
    return payload


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can have written the file: its contents will run as code."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _write(path: Path, payload: bytes) -> None:
    """Readers see a whole entry or none. A killed writer leaves a stray file, which ages out like any entry."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f"{path.stem}-partial-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_checksum(path, payload) + payload)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    _trim(path)


def _trim(newest: Path) -> None:
    """Keeps the shard of the entry just written within its part of the cap. Other people's files are left alone."""
    entries = []
    for name in os.listdir(newest.parent):
        if name[0] == newest.name[0] and name.endswith(_SUFFIX) and name != newest.name:
            path = newest.with_name(name)
            with contextlib.suppress(FileNotFoundError):  # Another process trims too.
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    excess = newest.stat().st_size + sum(size for _, size, _ in entries) - MAX_BYTES // _SHARDS
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
