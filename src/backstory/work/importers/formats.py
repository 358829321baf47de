"""Tells which program wrote a file, by its content, and reads the chats in it."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from backstory.base.errors import BackstoryError
from backstory.base.files import read_text
from backstory.kinds.archive import Chat, parse
from backstory.work.importers import lmstudio, plain, web
from backstory.work.importers.copies import Copy, Json
from backstory.work.importers.reading import Record, records

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonl.zst", ".jsonl.zstd")
TEXT_SUFFIXES = (".md", ".txt")
Found = Chat | Copy | None
"""None stands for a subagent's run."""
_CLAUDE_CODE_KEYS = {"parentUuid", "sessionId", "leafUuid", "snapshot"}
ODD_LAYOUT = (KeyError, TypeError, AttributeError, IndexError, OverflowError, ValueError)


class Unknown(BackstoryError):
    """A file that holds no chats."""

    def __init__(self) -> None:
        super().__init__("holds no chats in a format that Backstory knows")


def chats_in(path: Path, fault: Callable[[str], None]) -> Iterator[Found]:
    """`fault` is told of each record that cannot be read while the rest of the file can."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        if not lmstudio.is_transcript(text := read_text(path)):
            raise Unknown
        yield lmstudio.transcript(text, path)
        return
    try:
        with contextlib.closing(records(path)) as all_records:
            yield from _chats(path, _valid(all_records, fault), fault)
    except RecursionError as error:
        raise BackstoryError("nested more deeply than the limit of about 1,000 levels") from error
    except ODD_LAYOUT as error:
        raise BackstoryError(odd_layout(error)) from error


def holds_seeds(path: Path) -> bool:
    with contextlib.closing(records(path)) as found:
        return isinstance(first := next(found).value, dict) and {"direct_input", "output"} <= first.keys()


def odd_layout(error: Exception) -> str:
    return f"the field {error} is missing" if isinstance(error, KeyError) else f"a field has an odd value ({error})"


def _valid(found: Iterator[Record], fault: Callable[[str], None]) -> Iterator[Record]:
    for record in found:
        if record.fault:
            fault(f"line {record.line}: {record.fault}")
        else:
            yield record


def _chats(path: Path, found: Iterator[Record], fault: Callable[[str], None]) -> Iterator[Found]:
    if not (first := next(found, None)):
        return
    if not isinstance(head := first.value, dict):
        raise Unknown
    if head.get("type") == "chat" and "version" in head:
        yield parse(path.read_bytes(), path)
    elif _reader(head, path):
        for record in chain([first], found):
            try:
                if not isinstance(record.value, dict):
                    raise BackstoryError("a chat must be a JSON object")
                chat = (_reader(record.value, path) or plain.read)(record.value)
            except BackstoryError as error:
                fault(f"line {record.line}: {error}")
            except ODD_LAYOUT as error:
                fault(f"line {record.line}: {odd_layout(error)}")
            else:
                yield chat
    else:
        yield _session(head, (record.value for record in found if isinstance(record.value, dict)), path)


def _reader(data: Json, path: Path) -> Callable[[Json], Found] | None:
    """For a record that is a whole chat."""
    if "mapping" in data:
        return web.chatgpt
    if "chat_messages" in data:
        return web.claude
    if isinstance(data.get("chat") or data.get("history"), dict):
        return web.open_webui
    if "messages" not in data:
        return None
    first = data["messages"][0] if isinstance(data["messages"], list) and data["messages"] else None
    if path.name.lower().endswith(lmstudio.SUFFIX) or (isinstance(first, dict) and "versions" in first):
        return lambda data: lmstudio.conversation(data, path)
    return plain.read


def _session(head: Json, rest: Iterator[Json], path: Path) -> Found:
    from backstory.work.importers import agents

    if head.get("type") == "session":
        return None if agents.superseded(path) else agents.dsh(head, rest)
    if head.get("type") == "session_meta" or {"id", "timestamp", "instructions"} <= head.keys():
        return agents.codex(head, rest, path)
    if "type" in head and head.keys() & _CLAUDE_CODE_KEYS:
        return agents.claude_code(chain([head], rest), path)
    raise Unknown
