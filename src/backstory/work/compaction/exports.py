"""The files that `/compact` writes: `compact-<time>.md` and `compact-<time>.seed.md`."""

import itertools
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from backstory.base.errors import NotFound
from backstory.base.files import read_text
from backstory.base.home import Home
from backstory.base.reasoning import without_reasoning
from backstory.base.secrets import redact
from backstory.base.text import squeeze
from backstory.kinds.archive import Message

SEED_SUFFIX = ".seed.md"
SEED_HEADING = "# Resume seed"


def folder(home: Home) -> Path:
    return home.folder(home.settings.compact_dir)


def seed_path(transcript: Path) -> Path:
    return transcript.with_suffix(SEED_SUFFIX)


def write_transcript(home: Home, system: str, messages: Sequence[Message], note: str) -> tuple[Path, str]:
    """Gives the path, and a warning if the time zone is unknown."""
    time, warning, zone = datetime.now().astimezone(), "", home.settings.timezone
    try:
        time = time.astimezone(ZoneInfo(zone)) if zone else time
    except (ZoneInfoNotFoundError, ValueError, OSError):
        warning = f"The time zone “{zone}” is unknown, so this computer's was used."
    clock = f"{time.hour % 12 or 12}:{time:%M} {'a' if time.hour < 12 else 'p'}.m."
    blocks = ["# Conversation export", f"_Exported {time:%b} {time.day}, {time.year}, {clock}._"]
    blocks += [f"**Note:** {redact(squeeze(note))}"] if note else []
    blocks += [f"_{len(messages)} message{'s' * (len(messages) != 1)}._"]
    blocks += ["## System prompt", _quoted(system)] if system.strip() else []
    blocks += ["## Transcript"]
    for number, message in enumerate(messages, 1):
        text = without_reasoning(message.content) if message.role == "assistant" else message.content
        text = "\n".join(filter(None, [text, *(f"Tool call: {call}" for call in message.calls)]))
        blocks += [f"### {number}. {message.role.capitalize()}", _quoted(text) if text.strip() else "_(no text)_"]
    with home.change(None) as change:
        stem = f"compact-{time:%Y-%m-%d-%H%M}"
        paths = (folder(home) / f"{stem}{f'-{n}' * (n > 1)}.md" for n in itertools.count(1))
        path = next(path for path in paths if not path.exists() and not seed_path(path).exists())
        change.write(path, "\n\n".join(blocks) + "\n")
    return path, warning


def write_seed(home: Home, transcript: Path, summary: str) -> Path:
    with home.change(None) as change:
        change.write(seed_path(transcript), f"{SEED_HEADING}\n\n{summary}\n")
    return seed_path(transcript)


def seeds(home: Home, name: str = "") -> list[Path]:
    """Newest first. A name is any part of a file's name, or of the note that it was made with."""
    paths = sorted(folder(home).glob(f"*{SEED_SUFFIX}"), key=lambda path: (path.stat().st_mtime_ns, path), reverse=True)
    wanted = re.sub(r"(?:\.seed)?(?:\.md)?$", "", re.split(r"[/\\]", name.strip("`\"' ").casefold())[-1])
    searches = (
        lambda path: path.name.casefold() == wanted + SEED_SUFFIX,
        lambda path: wanted in path.name.casefold(),
        lambda path: wanted in _note(path).casefold(),
    )
    if found := next(filter(None, (list(filter(search, paths)) for search in searches)), None):
        return found
    newest = ", ".join(f"`{path.name}`" for path in paths[:5])
    raise NotFound(
        f"No summary is called “{name}”. The newest: {newest}."
        if paths
        else "There is no summary yet. `/compact` writes one."
    )


def read_seed(path: Path) -> str:
    return read_text(path).strip().removeprefix(SEED_HEADING).strip()


def _note(seed: Path) -> str:
    transcript = seed.with_name(seed.name.removesuffix(SEED_SUFFIX) + ".md")
    match = transcript.exists() and re.search(r"^\*\*Note:\*\* (.*)", read_text(transcript)[:2000], re.MULTILINE)
    return match[1] if match else ""


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in redact(text).splitlines())
