"""Reading, naming and atomically replacing files."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from backstory.base.errors import BackstoryError

T = TypeVar("T")
MAX_FILE_BYTES = 64 * 2**20
RESERVED_NAME = re.compile(r"global|con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def digest(*parts: str | bytes, size: int = 8) -> str:
    data = b"\0".join([part.encode(errors="replace") if isinstance(part, str) else part for part in parts])
    return hashlib.blake2b(data, digest_size=size).hexdigest()


def decode(data: bytes) -> str:
    """Text with plain line ends, from whatever encoding an editor chose."""
    import chardet

    guess = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        # These two hide in plain ASCII, so ordinary text can be mistaken for them.
        exclude_encodings=["utf-7", "hz"],
    )
    return data.decode(guess["encoding"] or "utf-8", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BackstoryError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
    return decode(_patiently(path.read_bytes))


def read_bytes(path: Path) -> bytes | None:
    try:
        return _patiently(path.read_bytes)
    except (FileNotFoundError, NotADirectoryError):
        return None


def expanded(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, takes the `~` of an unknown user for part of a name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def stamp(path: Path | str) -> str:
    """A value that changes whenever the file does; empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (scans pass strings, which is several times faster)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}"


def changed_at(stamp: str) -> float:
    """In seconds, as `time.time` gives them."""
    return int(stamp.partition(":")[0]) / 1e9


def inode(path: Path) -> int | None:
    """Tells a file or folder from another that has taken its name."""
    return int(current.rpartition(":")[2]) if (current := stamp(path)) else None


def walk(folder: Path) -> Iterator[str]:
    """Every file below a folder, leaving out hidden files and folders."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (parent + os.sep + name for name in names if not name.startswith("."))


@lru_cache(maxsize=1024)
def file_key(name: str) -> str:
    """A file name for any string: legal everywhere, free of `_` and `.`, and different for different strings."""
    key = quote(name, safe="", errors="replace").replace("_", "%5F").replace(".", "%2E").replace("~", "%7E")
    if len(key) > 100 or RESERVED_NAME.fullmatch(key):
        return f"{key[:40]}~{digest(name)}"
    return key


def replace_files(contents: Mapping[Path, bytes | None]) -> None:
    """Give each file its new content, or delete it for None. A full disk fails before any file is touched."""
    # Resolved, because a link to a synced copy must stay a link.
    new = {path.resolve(): content for path, content in contents.items() if content is not None}
    staged = {target: target.with_name(f".{os.urandom(6).hex()}.tmp") for target in new}
    try:
        if len(new) <= 4:
            list(map(_stage, staged.values(), new.values(), new))
        else:  # A disk commits many waiting files about as fast as one.
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(8) as pool:
                list(pool.map(_stage, staged.values(), new.values(), new))
        for target, temporary in staged.items():
            rename(temporary, target)
    except BaseException:
        for temporary in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()
        raise
    for path, content in contents.items():
        if content is None:
            with contextlib.suppress(FileNotFoundError):
                _patiently(path.unlink)


def _stage(temporary: Path, content: bytes, target: Path) -> None:
    try:
        temporary.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.chmod(target.stat().st_mode if target.exists() else 0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error


def rename(source: Path, target: Path) -> None:
    _patiently(source.replace, target)


def _patiently(action: Callable[..., T], *arguments: object) -> T:
    """Windows refuses to replace or delete a file that another program has open, and to open one meanwhile."""
    for pause in (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ():
        with contextlib.suppress(PermissionError):
            return action(*arguments)
        time.sleep(pause)
    return action(*arguments)


def append_lines(path: Path, lines: bytes) -> None:
    """Add whole lines to a file, or leave it as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        rest = memoryview(lines if file.read(1) in (b"", b"\n") else b"\n" + lines)
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError as error:
            file.truncate(size)
            raise OSError(error.errno, error.strerror, str(path)) from error
