"""Reads JSON files and archives of any size in bounded memory, and refuses those beyond the limits."""

import codecs
import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from backstory.base.errors import BackstoryError, explain

GB = 2**30
MAX_BYTES = 16 * GB
"""Of one file, and of all that one archive unpacks to."""
MAX_RECORD_CHARACTERS = 128_000_000
"""Of one chat in an export, or one line of a transcript. Open WebUI keeps pictures inside its chats."""
MAX_RECORD_VALUES = 5_000_000
MAX_FAULTS = 100
MAX_ARCHIVE_FILES = 500_000
MAX_ARCHIVE_DEPTH = 3
MAX_EXPANSION = 200
"""Chats shrink to about a tenth when they are compressed."""
ALWAYS_UNPACKED_BYTES = 64 * 2**20
CHUNK_BYTES = 2**17

_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_RECORD_START = re.compile(r"[\r\n](?=\{)")
_LONE_SURROGATE = re.compile(r"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F])")
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    line: int
    value: Any = None
    fault: str = ""
    """Why there is no value."""


def records(path: Path) -> Generator[Record]:
    """The items of a JSON array, the lines of JSON Lines, or a lone value. A broken one does not hide the next."""
    with contextlib.closing(_texts(path)) as texts:
        window, faults = _Window(texts), 0
        unclosed = window.take("[")
        while window.skip_gap():
            if unclosed and window.take("]"):
                unclosed = False
                continue
            yield (record := window.record())
            if (faults := faults + bool(record.fault)) >= MAX_FAULTS:
                raise BackstoryError(f"given up after {MAX_FAULTS} records that are not valid JSON")
        if unclosed and not faults:
            yield Record(window.line, fault="the file ends before its closing ]")


class _Window:
    """The part of a file's text that holds the record being read."""

    def __init__(self, texts: Iterator[str]) -> None:
        self._texts, self._text, self._at = texts, "", 0
        self.line = 1

    def skip_gap(self) -> bool:
        """False at the end of the file."""
        while (gap := _GAP.match(self._text, self._at)) and gap.end() == len(self._text):
            self._advance(gap.end())
            if not self._grow():
                return False
        self._advance(gap.end() if gap else self._at)
        return True

    def take(self, character: str) -> bool:
        found = self.skip_gap() and self._text[self._at] == character
        self._at += found
        return found

    def record(self) -> Record:
        line = self.line
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and self._grow():
                    continue
                line += self._text.count("\n", self._at, min(error.pos, len(self._text) - 1))
                cut = cut and not (self._text[error.pos :].strip() and error.msg.startswith("Expecting"))
                self._skip_record()
                problem = error.msg.removesuffix(" at").removesuffix(" starting")
                return Record(line, fault=f"not valid JSON ({problem}){'; the file seems cut short' if cut else ''}")
            if _LONE_SURROGATE.search(self._text, self._at, end):  # JavaScript cuts strings inside an emoji.
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            self._advance(end)
            return Record(line, value)

    def _skip_record(self) -> None:
        while not (start := _RECORD_START.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - 1))
            if not self._grow():
                self._advance(len(self._text))
                return
        self._advance(start.end())

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """Doubles what is unread, so that a long record is parsed only a few times."""
        unread = len(self._text) - self._at
        pieces, size = [], unread
        for piece in self._texts:
            pieces.append(piece)
            if (size := size + len(piece)) > min(2 * unread, MAX_RECORD_CHARACTERS):
                break
        if size == unread:
            return False
        if unread > MAX_RECORD_CHARACTERS:
            raise BackstoryError(
                f"line {self.line}: a record is over the limit of {MAX_RECORD_CHARACTERS:,} characters"
            )
        self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        # Short values take many times their length in memory.
        if size > MAX_RECORD_VALUES and sum(map(self._text.count, ",[{")) > 2 * MAX_RECORD_VALUES:
            raise BackstoryError(f"line {self.line}: a record is over the limit of {MAX_RECORD_VALUES:,} values")
        return True


def _texts(path: Path) -> Generator[str]:
    """A character that a writer has only begun is left out."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise BackstoryError(f"larger than the limit of {MAX_BYTES // GB} GB")
    with path.open("rb") as file:
        chunks = _unpacked(file, size) if path.suffix.lower() in (".zst", ".zstd") else _chunks(file)
        first = next(chunks, b"")
        decode = codecs.getincrementaldecoder(json.detect_encoding(first))().decode
        try:
            yield decode(first)
            yield from map(decode, chunks)
        except UnicodeDecodeError as error:
            raise BackstoryError("not UTF-8 text, which JSON must be; save it as UTF-8") from error


def _chunks(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _unpacked(file: Any, packed: int) -> Iterator[bytes]:
    import zstandard

    size = 0
    try:
        for chunk in _chunks(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)):
            _check_expansion(size := size + len(chunk), packed)
            yield chunk
    except zstandard.ZstdError as error:
        raise BackstoryError(f"damaged, or not compressed with Zstandard ({error})") from error


def _check_expansion(size: int, packed: int) -> None:
    if size > MAX_BYTES:
        raise BackstoryError(f"unpacks to more than the limit of {MAX_BYTES // GB} GB")
    if size > max(ALWAYS_UNPACKED_BYTES, packed * MAX_EXPANSION):
        raise BackstoryError(f"unpacks to more than the limit of {MAX_EXPANSION} times its size")


def unzip(path: Path, folder: Path, choose: Callable[[list[str]], list[str]], packed: int) -> dict[str, str]:
    """Unpack the chosen files. Gives the others, each with what went wrong, or with "" if it was not chosen.

    `packed` is what the archive may be said to take, which for one inside another is less than its size.
    """
    import zipfile
    import zlib

    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise BackstoryError("not a whole zip archive; its download may have been cut short") from error
    with archive:
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        if len(members) > MAX_ARCHIVE_FILES:
            raise BackstoryError(f"holds more than the limit of {MAX_ARCHIVE_FILES:,} files")
        chosen = choose(list(members))
        _check_expansion(sum(members[name].file_size for name in chosen), packed)
        left = dict.fromkeys(members, "")
        for member in map(members.__getitem__, chosen):
            # With other methods, Python unpacks more at once than a file claims to hold.
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                left[member.filename] = "encrypted, or compressed in an unusual way; unpack the archive first"
                continue
            try:
                unpacked = archive.extract(member, folder)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise BackstoryError(f"damaged at {member.filename} ({explain(error)})") from error
            os.utime(unpacked, (changed := time.mktime((*member.date_time, 0, 0, -1)), changed))
            del left[member.filename]
        return left
