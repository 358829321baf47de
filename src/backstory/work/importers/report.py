"""What an import has done so far, kept in a file so that `status` can show it in any process."""

import time
from pathlib import Path
from typing import Literal

import msgspec

from backstory.base.files import read_bytes
from backstory.base.home import Home
from backstory.base.text import counted

Job = Literal["import", "following"]
SHOWN = 10
KEPT = 1000
SILENT_SECONDS = 120
"""A job that has said nothing for so long was killed."""


class Skipped(msgspec.Struct, frozen=True):
    file: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause.rstrip('.')}."


class Imported(msgspec.Struct, kw_only=True):
    source: str = ""
    chats: int = 0
    """Those that are new or have grown."""
    messages: int = 0
    unchanged: int = 0
    """Chats that had nothing new."""
    left_out: int = 0
    """Subagents' runs, and chats that are forgotten or off the record."""
    others: dict[str, int] = {}
    """How much is new of each other kind, such as `fact`."""
    skipped: list[Skipped] = []
    """Files, and records in files, that could not be read."""
    ignored: list[str] = []
    """Files of types that hold no memories, such as pictures."""
    files_read: int = 0
    files: int = 0
    state: Literal["running", "done", "interrupted"] = "running"
    time: float = 0
    version: int = 1

    def count(self, kind: str, number: int) -> None:
        if number:
            self.others[kind] = self.others.get(kind, 0) + number

    def summary(self) -> str:
        found = [counted(number, kind) for kind, number in self.others.items()]
        if self.chats or (self.unchanged and not found):
            found.insert(0, f"{counted(self.messages, 'message')} in {counted(self.chats, 'chat')}")
        text = f"Imported {', '.join(found) or 'nothing new'}."
        if self.unchanged:
            text += f" {counted(self.unchanged, 'chat')} had nothing new."
        if self.left_out:
            text += f" Left out {counted(self.left_out, 'chat')} (forgotten, off the record or a subagent's)."
        return text


def _path(home: Home, job: Job) -> Path:
    return home.state / "imports" / f"{job}.json"


def save(home: Home, job: Job, report: Imported) -> None:
    report.time = time.time()
    with home.change(None) as change:
        kept = msgspec.structs.replace(report, skipped=report.skipped[:KEPT], ignored=[])
        change.write(_path(home, job), msgspec.json.encode(kept))


def latest(home: Home, job: Job) -> Imported | None:
    """The last `import`, or the follower's last pass with all the files that it cannot read."""
    try:
        report = msgspec.json.decode(read_bytes(_path(home, job)) or b"", type=Imported)
    except msgspec.DecodeError:
        return None
    if report.state == "running" and time.time() - report.time > SILENT_SECONDS:
        report.state = "interrupted"
    return report


def status_lines(home: Home) -> list[str]:
    lines = []
    if last := latest(home, "import"):
        again = " Import it again to go on." if last.state == "interrupted" else ""
        lines += [f"Last import, of {last.source}: {_progress(last)}{last.summary()}{again}", *_skipped(last)]
    if folders := home.settings.follow:
        following = latest(home, "following") or Imported(state="done")
        state = _progress(following) if home.settings.record else "paused by the setting `record`."
        missing = [Skipped(name, "there is no such folder") for name in folders if not home.folder(name).is_dir()]
        following.skipped[:0] = missing
        lines += [f"Following {', '.join(folders)}{': ' if state else ''}{state}".strip(), *_skipped(following)]
    return lines


def _progress(report: Imported) -> str:
    return "" if report.state == "done" else f"{report.state}, {report.files_read:,} of {report.files:,} files read. "


def _skipped(report: Imported) -> list[str]:
    more = len(report.skipped) - SHOWN
    return [*(f"Skipped {file}" for file in report.skipped[:SHOWN]), *([f"Skipped {more:,} more."] if more > 0 else [])]
