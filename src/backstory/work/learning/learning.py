"""What the rest of the program asks of learning."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.base.errors import Unreachable
from backstory.base.history import Action
from backstory.base.model import Stop
from backstory.kinds.kind import Place
from backstory.kinds.learned_items import Saved
from backstory.work.learning import adopting, erasing, models, passing
from backstory.work.learning.jobs import MERGE, Failure, Jobs
from backstory.work.learning.passes import Pass
from backstory.work.learning.statements import own_sentences
from backstory.work.store import Store

BUSY_SECONDS = 20.0
LOOK_SECONDS = 120.0
"""Another process may import chats, change the settings or start the server, and nobody tells us."""


class Outcome(NamedTuple):
    chats: int
    items: list[str]
    """The texts of those that are new."""
    failures: list[Failure]


class Learning:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting_for = ""

    @property
    def _jobs(self) -> Jobs:
        return self._store.part("learning jobs", lambda: Jobs(self._store.home))

    def standing(self, place: Place) -> list[tuple[str, str, str]]:
        """The summary for a chat, most important first: each line's item id, text and source."""
        items = self._store.learned.folder.current().summaries.get(place.space, [])
        if items and place.chat and (own := [f for f in self._store.facts.visible(place) if f.scope == "chat"]):
            saved = Saved(own)
            items = [item for item in items if not saved.outranking(item)]
        return [(item.id, f"- {item.text}", f"learned {item.sources[0].date[:10]}") for item in items]

    def after_turn(self, place: Place, said: str, recalled: Sequence[str]) -> None:
        """Called once a recorded turn's reply has gone out, with the ids of the items recalled for it."""
        store = self._store
        if store.settings.learn and place.chat and passing.may_request(said):
            messages = store.chats.load(place.chat).messages
            newest = max(number for number, message in enumerate(messages, 1) if message.role == "user")
            for sentence, fact, scope in passing.requests(s for s in own_sentences(messages) if s.number == newest):
                # Learning it as well would bring it back after an undo.
                self._jobs.mark_done(store.chats.path(place.chat).name, [sentence.key])
                if new := [str(saved) for saved in store.remember(fact, scope, place) if saved.new]:
                    store.ledger.add_notice(place.chat, f"{' '.join(new)} `/memories undo` takes that back.")
        self.used(recalled)

    def used(self, ids: Iterable[str]) -> None:
        """Count a use of each learned item among these ids."""
        self._store.learned.count_use(ids)

    def when_idle(self, stop: Stop) -> float | None:
        self._waiting_for = ""
        if not self._store.settings.learn:
            return LOOK_SECONDS
        work = Pass(self._store, self._jobs, stop, background=True)
        try:
            work.run(work.due())
        except models.Busy:
            return BUSY_SECONDS
        except Unreachable as error:
            self._waiting_for = str(error)
        return max(0, min(LOOK_SECONDS, work.next_due - time.time()))

    def run(self, progress: Callable[[int], object] = lambda count: None) -> Outcome:
        """Learn from every pending chat now, rested or not."""
        before = {item.id for item in self._store.learned.items(superseded=True)}
        work = Pass(self._store, self._jobs, Stop(), background=False)
        work.run(work.due(), progress)
        new = [item.text for item in self._store.learned.items() if item.id not in before]
        return Outcome(work.read, new, self.failures())

    def failures(self) -> list[Failure]:
        return self._jobs.failures()

    def retry(self) -> None:
        """Give failed jobs their attempts back."""
        self._jobs.retry()

    def start_over(self) -> None:
        """Have every chat read again, as is worth doing with a better model. What was learned stays."""
        with self._jobs.lease(wait=True):
            self._jobs.erase()

    def import_folder(self, path: Path, action: Action) -> int:
        """Keep a dsh or Codex memory folder whole. Gives the number of files that are new or changed."""
        return adopting.adopt(self._store.learned, path, action)

    def erase(self, ids: Iterable[str]) -> list[str]:
        """Really erase `learned:` items, and all that was learned from `chat:` ids. Gives the texts erased."""
        ids = set(ids)
        for id in (id for id in ids if id.startswith("chat:")):
            self._jobs.erase(self._store.chats.path(id.removeprefix("chat:")).name)
        return erasing.erase(self._store, ids)

    def reset(self) -> None:
        """Erase all that was learned. The chats so far count as read, or it would all be back in minutes."""
        store = self._store
        work = Pass(store, self._jobs, Stop(), background=False)
        with store.home.locked():
            for name in work.files():
                if unread := work.unread(store.chats.folder / name):
                    self._jobs.mark_done(name, unread.parts)
                self._jobs.drop(name)
            self._jobs.erase(MERGE)
            erasing.erase_all(store)
        store.ledger.erase_memos('"learned:')
        store.library.run(lambda index: index.database.scrub())

    def status_lines(self) -> list[str]:
        store, jobs = self._store, self._jobs.all()
        items = store.learned.items(superseded=True)
        states = Counter("superseded" if i.superseded_by else "faded" if i.faded else "current" for i in items)
        files = Pass(store, self._jobs, Stop(), background=False).files()
        pending = sum(
            name not in jobs or jobs[name].stamp != stamp or jobs[name].is_open for name, stamp in files.items()
        )
        merge, failures = self._jobs.get(MERGE), self.failures()
        merged = time.strftime("%Y-%m-%d %H:%M", time.localtime(merge.time)) if merge.time else "never"
        switches = "on" if store.settings.learn else "off"
        switches += "" if store.settings.use_learned else ", not given to chats"
        return [
            f"Learning: {switches}; " + "; ".join(f"{role}: {models.describe(store, role)}" for role in models.ROLES),
            "Learned items: " + ", ".join(f"{states[state]:,} {state}" for state in ("current", "faded", "superseded")),
            f"Learning jobs: {pending:,} pending, {len(failures):,} failed; last merge: {merged}",
            *([f"Learning is waiting: {self._waiting_for}"] if self._waiting_for else []),
            *(f"Learning from {failure}" for failure in failures[:5]),
        ]

    def command(self, name: str, argument: str, place: Place) -> str:
        """The reply to `/memories model ...` or `/memories reset ...`."""
        if name == "model":
            return models.command(self._store, argument, place)
        if argument.lower() not in ("--confirm", "—confirm", "–confirm"):  # Phones turn two hyphens into a dash.
            return (
                "`/memories reset --confirm` erases all that was learned, imported memory folders included, and cannot "
                "be undone. Facts, chats, notes and saved exchanges stay."
            )
        self.reset()
        return "All that was learned is erased. `backstory learn --again` would read your old chats once more."
