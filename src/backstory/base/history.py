"""The record of changes, and how to take one back."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import append_lines, decode, digest, read_bytes, rename, replace_files

USER = ""
"""The actor for all that the user does outside a chat. Inside one, the actor is `chat:<id>`."""
BACKGROUND = "background"
_LINE_BY_LINE = "revised"
"""No file has this digest, so an undo goes line by line."""
_encode = msgspec.json.Encoder().encode_lines


class Edit(msgspec.Struct, omit_defaults=True):
    """What one file held before a change. If the file is a set of lines, also which lines came and went."""

    path: str
    before: bytes | None
    """None if there was no file, or if `added` says all."""
    after: str
    """A digest, to tell whether the file has changed since."""
    added: list[str] | None = None
    removed: list[tuple[int, str]] = []

    @classmethod
    def between(cls, path: str, before: bytes | None, after: bytes | None, by_line: bool) -> "Edit":
        if by_line and before and after and (added := _appended(before, after)):
            return cls(path, None, _LINE_BY_LINE, added)  # A copy for each new line would grow with the square.
        edit = cls(path, before, _fingerprint(after))
        if by_line:
            old, new = lines_of(path, before), lines_of(path, after)
            known, kept = set(old), set(new)
            edit.added = [line for line in new if line not in known]
            edit.removed = [(number, line) for number, line in enumerate(old) if line not in kept]
        return edit

    def revised(self, revise: Callable[[str], str | None]) -> "Edit | None":
        """With each line as `revise` gives it. None if the edit was only about lines that are gone."""
        if self.added is None:
            return self
        old = lines_of(self.path, self.before)
        before, added = ([line for line in map(revise, lines) if line is not None] for lines in (old, self.added))
        removed = [(number, line) for number, old_line in self.removed if (line := revise(old_line)) is not None]
        if (before, added, removed) == (old, self.added, self.removed):
            return self
        return Edit(self.path, _joined(before), _LINE_BY_LINE, added, removed) if added or removed else None

    def reverted(self, current: bytes | None) -> bytes | None:
        if _fingerprint(current) == self.after or current == self.before:
            return self.before
        if self.added is None:
            raise BackstoryError(f"{Path(self.path).name} has changed since")
        added = set(self.added)
        lines = [line for line in lines_of(self.path, current) if line not in added]
        present = set(lines)
        for number, line in self.removed:
            if line not in present:
                lines.insert(number, line)
        return _joined(lines)


class Action(msgspec.Struct):
    """One entry of the history."""

    id: str
    actor: str
    summary: str
    time: datetime
    state: str = "done"
    """`done`, `undone`, or `stuck` once an undo was refused."""
    version: int = 1

    @classmethod
    def new(cls, actor: str, summary: str) -> "Action":
        id = f"{time.time_ns()}{os.urandom(2).hex()}-{digest(actor, size=4)}"
        return cls(id, actor, summary, datetime.now().astimezone().replace(microsecond=0))


class History:
    """One file an action, `<id>.<state>.jsonl`: the action, then its edits. Callers that write hold the lock."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home / "history"

    def record(self, action: Action, edits: list[Edit]) -> None:
        """An action that is recorded again, as a long import is, gains the edits."""
        path = self.folder / f"{action.id}.done.jsonl"
        if path.exists():
            append_lines(path, _encode(edits))
        else:
            replace_files({path: _encode([action, *edits])})

    def record_move(self, old: Path, new: Path) -> None:
        append_lines(self.folder / "moves", msgspec.json.encode([self.name(old), self.name(new)]) + b"\n")

    def name(self, path: Path) -> str:
        """Relative where possible, so that undo still works in a home folder that was moved."""
        return (path.relative_to(self.home) if path.is_relative_to(self.home) else path).as_posix()

    def actions(self, actor: str | None = None) -> Iterator[Action]:
        """Newest first."""
        ending = "" if actor is None else f"-{digest(actor, size=4)}."
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (strings are far faster)
        for name in sorted((name for name in names if name.endswith(".jsonl") and ending in name), reverse=True):
            with (self.folder / name).open("rb") as file:
                action = msgspec.json.decode(file.readline(), type=Action)
            yield msgspec.structs.replace(action, state=name.split(".")[1])

    def find(self, actor: str, id: str | None) -> Action:
        for action in self.actions(None if id else actor):
            if (action.id == id and action.state != "undone") if id else action.state == "done":
                return action
        raise NotFound(f"There is nothing to undo with the id “{id}”." if id else "There is nothing to undo.")

    def file(self, action: Action) -> Path:
        return self.folder / f"{action.id}.{action.state}.jsonl"

    def edits(self, action: Action) -> list[Edit]:
        # What follows the last line end is empty, or was cut short by a crash before its edit was made.
        return [msgspec.json.decode(line, type=Edit) for line in self.file(action).read_bytes().split(b"\n")[1:-1]]

    def reversal(self, action: Action) -> dict[Path, bytes | None]:
        """The contents that take an action back while keeping what others did since."""
        moves = self._moves()
        contents: dict[Path, bytes | None] = {}
        for edit in reversed(self.edits(action)):
            name = edit.path
            for old, new in moves:
                name = new if name == old else name
            path = self.home / name
            contents[path] = edit.reverted(contents[path] if path in contents else read_bytes(path))
        return contents

    def erase(self, files: Collection[Path], revise: Callable[[str], str | None], texts: Collection[str]) -> None:
        """Drop all edits of some files, pass the lines of the others through `revise`, and blank out `texts`."""
        names = {self.name(path) for path in files}
        moves = self._moves()
        names |= {name for move in moves if names.intersection(move) for name in move}
        contents = {self.folder / "moves": _encode([move for move in moves if names.isdisjoint(move)]) or None}
        for action in self.actions():
            edits = self.edits(action)
            kept = [revised for edit in edits if edit.path not in names and (revised := edit.revised(revise))]
            if kept != edits or any(text in action.summary for text in texts):
                blank = msgspec.structs.replace(action, summary="An action on something that was purged")
                matters = any(not edit.path.startswith("state/") for edit in kept)
                named = any(text in action.summary for text in texts) or len(kept) < len(edits)
                contents[self.file(action)] = _encode([blank if named else action, *kept]) if matters else None
        replace_files(contents)

    def _moves(self) -> list[tuple[str, str]]:
        return msgspec.json.Decoder(tuple[str, str]).decode_lines(read_bytes(self.folder / "moves") or b"")

    def mark(self, action: Action, state: str) -> None:
        rename(self.file(action), self.file(msgspec.structs.replace(action, state=state)))


def _fingerprint(content: bytes | None) -> str:
    return "" if content is None else digest(content)


def _appended(before: bytes, after: bytes) -> list[str]:
    """The lines at the end, if nothing else has changed and each of them is new."""
    lines = after[len(before) :].splitlines() if before.endswith(b"\n") and after.startswith(before) else []
    return [line.decode() for line in lines] if set(lines).isdisjoint(before.splitlines()) else []


def _joined(lines: list[str]) -> bytes | None:
    return "".join(f"{line}\n" for line in lines).encode() or None


def lines_of(name: str, content: bytes | None) -> list[str]:
    """JSON Lines are always UTF-8, also when a crash has cut a character in two."""
    if not content:
        return []
    text = content.decode(errors="replace") if name.endswith(".jsonl") else decode(content)
    return text.removesuffix("\n").split("\n")
