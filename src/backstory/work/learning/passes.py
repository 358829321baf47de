"""One pass of learning: read the chats that are due, newest first, then merge what they gave."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from backstory.base.errors import BackstoryError, Cancelled, ModelError, Unreachable, explain
from backstory.base.files import changed_at, digest, stamp
from backstory.base.model import Stop
from backstory.base.secrets import redact
from backstory.kinds import archive, findings
from backstory.kinds.archive import Chat
from backstory.kinds.claims import dated
from backstory.kinds.findings import Finding
from backstory.kinds.kind import Place
from backstory.kinds.learned_items import Item
from backstory.work.learning import consolidation, extraction
from backstory.work.learning.extraction import Note
from backstory.work.learning.jobs import MERGE, Job, Jobs
from backstory.work.learning.models import Busy, Model, describe
from backstory.work.learning.procedures import procedures
from backstory.work.learning.statements import Statement, own_sentences, statements
from backstory.work.store import Store

SIMILAR = 55
"""The search score from which two items may be about the same thing."""
FAILURES_PER_CHAT = 2
"""One bad answer does not hold up the rest of a chat, but a broken server is not asked about all of it."""


@dataclass
class Unread:
    """What a chat holds that has not been dealt with."""

    chat: Chat
    asked: list[Statement] = field(default_factory=list)
    """For the model."""
    notes: list[Note] = field(default_factory=list)
    """Found by code alone."""

    @property
    def parts(self) -> list[str]:
        return [*(statement.key for statement in self.asked), *(note.key for note in self.notes)]


@dataclass
class Pass:
    store: Store
    jobs: Jobs
    stop: Stop
    background: bool
    """Wait for chats to rest and for the server to be free. False when the user asks for it now."""
    tried: set[str] = field(default_factory=set)
    read: int = 0
    next_due: float = float("inf")

    def files(self) -> dict[str, str]:
        """A stamp for each chat's file, which also changes with the settings that decide how it is read."""
        folder, settings = self.store.chats.folder, self.store.settings
        rules = digest(*settings.excluded_paths, str(settings.max_age_days), describe(self.store, "extract"), size=3)
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (strings are several times faster)
        stamps = ((name, stamp(f"{folder}{os.sep}{name}")) for name in names if name.endswith(".jsonl"))
        return {name: f"{value}:{rules}" for name, value in stamps if value}

    def due(self) -> list[Job]:
        """Newest first. Only the chats that changed since the last look are opened."""
        known, files, folder = self.jobs.all(), self.files(), self.store.chats.folder
        rest = self.store.settings.idle_minutes * 60 if self.background else 0
        gone = known.keys() - files.keys() - {MERGE}
        changed, due = list(gone), []
        for name, current in files.items():
            job = known.get(name) or Job(name)
            if job.stamp != current:
                if rest and not self._has_come(changed_at(current) + rest):
                    continue
                self.stop.check()
                changed.append(name)
                job = self._look(folder / name, current)
            if self._is_due(job):
                due.append(job)
        if changed:
            self.store.learned.follow([folder / name for name in changed])  # They may have been changed by hand.
        for name in gone:
            self.jobs.drop(name)
        return sorted(due, key=lambda job: job.date, reverse=True)

    def _is_due(self, job: Job) -> bool:
        return job.is_open and job.name not in self.tried and (not self.background or self._has_come(job.due))

    def _has_come(self, moment: float) -> bool:
        if moment > time.time():
            self.next_due = min(self.next_due, moment)
        return moment <= time.time()

    def _look(self, path: Path, current: str) -> Job:
        job = Job(path.name, current)
        if (unread := self.unread(path)) and unread.parts:
            job.chat, job.pending = unread.chat.header.id, True
            job.date = _date(unread.chat, len(unread.chat.messages)).timestamp()
        self.jobs.save(job)
        return job

    def unread(self, path: Path) -> Unread | None:
        try:
            chat = archive.parse(path.read_bytes(), path)
        except (BackstoryError, OSError):
            return None  # The index reports files that cannot be read.
        settings, unread = self.store.settings, Unread(chat)
        if not chat.messages or not findings.may_learn_from(chat, settings.excluded_paths):
            return unread
        if 0 < settings.max_age_days < (findings.now() - _date(chat, len(chat.messages))).days:
            return unread
        done, own = self.jobs.done(path.name), list(own_sentences(chat.messages))
        found = procedures(chat.messages, own, settings.knowledge_dirs)
        unread.notes = [note for note in found if note.key not in done]
        for statement in statements(sentence for sentence in own if sentence.key not in done):
            if statement.key in done:
                continue
            if note := extraction.verbatim(statement):
                unread.notes.append(note)
            else:
                unread.asked.append(statement)
        return unread

    def run(self, due: Sequence[Job], progress: Callable[[int], object] = lambda count: None) -> None:
        """A server that is down or busy ends the pass, and costs no job an attempt."""
        size = self.store.settings.chats_per_pass
        for start in range(0, len(due) or 1, size):
            for job in due[start : start + size]:
                self.read += self._attempt(job.name, self._read)
                progress(1)
            self._attempt(MERGE, self._merge)

    def _attempt(self, name: str, work: Callable[[Job], None]) -> bool:
        with self.jobs.lease(wait=not self.background) as leased:
            if not leased or (self.background and not self.store.settings.learn):
                raise Busy("Learning is off, or another process is at it.")
            if not self._is_due(job := self.jobs.get(name)):
                return False
            try:
                work(job)
            except (Cancelled, Unreachable):
                raise
            except (BackstoryError, OSError) as error:
                self.tried.add(name)
                self.jobs.finish(job, redact(explain(error)))
                if job.is_open:
                    self._has_come(job.due)
                return False
            self.jobs.finish(job)
            return True

    def _read(self, job: Job) -> None:
        path = self.store.chats.folder / job.name
        if not (unread := self.unread(path)):
            return
        self._keep(path, unread.chat, unread.notes, [note.key for note in unread.notes])
        if not unread.asked:
            return
        model, errors = Model(self.store, "extract", self.stop, self.background), []
        # The same question would get the same bad answer, so a retry asks about less at a time.
        for batch in extraction.batches(unread.asked, model.context, extraction.LINES_AT_ONCE // 4**job.attempts):
            try:
                notes, complete = extraction.extract(batch, model.ask)
                done = [statement.key for statement in batch] if complete else []
                self._keep(path, unread.chat, notes, done)
                if not complete:
                    raise ModelError("The model's answer was cut off, so the chat is only partly read.")
            except (Cancelled, Unreachable):
                raise
            except ModelError as error:
                errors.append(error)
                if len(errors) == FAILURES_PER_CHAT:
                    break
        if errors:
            raise errors[0]

    def _keep(self, path: Path, chat: Chat, notes: Sequence[Note], done: Sequence[str]) -> None:
        """While the model worked, the chat may have been forgotten or all learning reset."""
        with self.store.home.locked():
            if not path.exists():
                return
            if notes:
                dealt_with, changed = self.jobs.done(path.name), path.stat().st_mtime_ns
                found = [_finding(note, chat, changed) for note in notes if note.key not in dealt_with]
                self.store.learned.add(found)
                self.jobs.save(Job(MERGE, pending=True, time=self.jobs.get(MERGE).time))
            self.jobs.mark_done(path.name, done)

    def _merge(self, job: Job) -> None:
        items, done = self.store.learned.items(), self.jobs.done(MERGE)
        new = [item for item in items if _version(item) not in done and item.kind != "imported"]
        found = {
            (pair.old.id, pair.new.id): pair for near in consolidation.pairs(items, new, self._similar) for pair in near
        }
        asked = [pair for pair in found.values() if _version(pair.old, pair.new) not in done]
        model = Model(self.store, "consolidation", self.stop, self.background)
        while asked:
            room = min(self.store.settings.items_per_merge // 2, model.context // 2 // consolidation.PAIR_TOKENS)
            size = max(1, room // 2**job.attempts)
            batch, asked = asked[:size], asked[size:]
            self.store.learned.link(consolidation.decide(batch, model.ask))
            self.jobs.mark_done(MERGE, (_version(pair.old, pair.new) for pair in batch))
        self.jobs.mark_done(MERGE, map(_version, new))

    def _similar(self, item: Item) -> list[str]:
        return [hit.id for hit in self.store.search(item.text, ["learned"], 4, SIMILAR, Place(space=item.space))]


def _version(*items: Item) -> str:
    return digest(*(f"{item.id} {len(item.sources)}" for item in items))


def _date(chat: Chat, number: int) -> datetime:
    for written in (chat.messages[number - 1].created, chat.header.created):
        with contextlib.suppress(ValueError, OverflowError, OSError):
            date = datetime.fromisoformat(written)
            return date if date.tzinfo else date.astimezone()
    return findings.now()


def _finding(note: Note, chat: Chat, changed: int) -> Finding:
    sentence, date = note.sentence, _date(chat, note.sentence.number)
    return Finding(
        text=dated(redact(note.text), date.date().isoformat()),
        kind=note.kind,
        date=date,
        learned=findings.now(),
        quote=sentence.quote,
        chat=chat.header.id,
        title=redact(chat.header.title),
        said=sentence.said,
        order=(changed, sentence.number),
        steps=note.steps,
    )
