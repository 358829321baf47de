"""One person's memories, and the verbs that work on every kind."""

import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from backstory.base.entry import NOTHING, Held
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.history import Action
from backstory.base.home import Home
from backstory.base.settings import Settings
from backstory.kinds.chats import Chats
from backstory.kinds.facts import Facts, Saved
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import OUTSIDE, Kind, Place
from backstory.work.recall.results import Excerpt, Hit, Recalled
from backstory.work.turn import choices

if TYPE_CHECKING:
    from backstory.base.model import ModelServer
    from backstory.kinds.learned import Learned
    from backstory.kinds.notes import Notes
    from backstory.kinds.seeds import Seeds
    from backstory.work.idle import Idle
    from backstory.work.learning.learning import Learning
    from backstory.work.library import Index, Library
    from backstory.work.recall.veil import Veil
    from backstory.work.turn.ledger import Ledger

T = TypeVar("T")


class Store:
    """What needs NumPy or an HTTP client is imported on first use, so that saving a fact starts at once."""

    def __init__(self, home: Home, parent: "Store | None" = None) -> None:
        self.home = home
        self._parent = parent
        self.forgotten = Forgotten(home)
        self.facts = Facts(home, self.forgotten)
        self.chats = Chats(home, self.forgotten)
        self._parts: dict[str, Any] = {}
        self._opening = threading.RLock()
        home.observers.append(self._written)

    def _written(self, paths: Collection[Path]) -> None:
        choices.follow(self.home, self.chats, paths)
        if (self.home.root / "learned").is_dir():
            self.learned.follow(paths)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if idle := self._parts.get("idle"):
            idle.close()  # Its jobs use the other parts.
        while self._parts:
            name = next(reversed(self._parts))
            getattr(self._parts[name], "close", lambda: None)()
            del self._parts[name]

    def part(self, name: str, make: Callable[[], T]) -> T:
        """Made once, whichever thread asks first, and closed with the store."""
        if name not in self._parts:
            with self._opening:
                if name not in self._parts:
                    self._parts[name] = make()
        part: T = self._parts[name]
        return part

    @property
    def settings(self) -> Settings:
        return self.home.settings

    @property
    def kinds(self) -> list[Kind]:
        return [self.facts, self.chats, self.seeds, self.learned, self.notes]

    @property
    def seeds(self) -> "Seeds":
        from backstory.kinds.seeds import Seeds

        return self.part("seeds", lambda: Seeds(self.home))

    @property
    def notes(self) -> "Notes":
        from backstory.kinds.notes import Notes

        return self.part("notes", lambda: Notes(self.home))

    @property
    def learned(self) -> "Learned":
        from backstory.kinds.learned import Learned

        return self.part("learned", lambda: Learned(self.home, self.forgotten))

    @property
    def library(self) -> "Library":
        from backstory.work.library import Library

        return self.part("library", lambda: Library(self.home, self.kinds))

    @property
    def ledger(self) -> "Ledger":
        from backstory.work.turn.ledger import Ledger

        return self.part("ledger", lambda: Ledger(self.home))

    @property
    def server(self) -> "ModelServer":
        from backstory.base.model import ModelServer

        return self.part("server", lambda: ModelServer(self.home))

    @property
    def idle(self) -> "Idle":
        from backstory.work.idle import Idle

        return self._parent.idle if self._parent else self.part("idle", Idle)

    @property
    def learning(self) -> "Learning":
        from backstory.work.learning.learning import Learning

        return self.part("learning", lambda: Learning(self))

    def remember(self, text: str, scope: str | None = None, place: Place = OUTSIDE) -> list[Saved]:
        """Save a fact. `scope` is "global" or "chat"; without one, what the fact is about decides."""
        with self.home.change(place.actor) as change:
            saved = self.facts.remember(text, scope, place, change)
            change.describe("Remember " + "; ".join(item.fact.text for item in saved))
        return saved

    def recall(
        self,
        text: str,
        budget: int | None = None,
        *,
        place: Place = OUTSIDE,
        earlier: Sequence[str] = (),
        held: Held = NOTHING,
    ) -> Recalled:
        """The excerpts that a chat would get for a message, within `budget` tokens.

        `earlier` are the messages before it, for follow-ups.
        """
        from backstory.work.recall.recall import recall, signals_for

        settings = self.settings
        budget = settings.recall_tokens if budget is None else budget
        if budget < 0:
            raise BackstoryError(f"The budget is a number of tokens, not {budget}.")
        kinds = [kind for kind in settings.recall_kinds if kind != "learned" or settings.use_learned]

        def job(index: "Index") -> Recalled:
            signals = signals_for(index, text, earlier, kinds, place, held)
            return recall(index, self.veil(index, place), signals, budget, held)

        return self.library.run(job)

    def stale(self, excerpts: Sequence[Excerpt], place: Place, checked: str) -> tuple[set[str], str]:
        """The ids of those that could not be recalled again as they stand, and what to pass as `checked` next time."""
        from backstory.work.recall.recall import stale

        def job(index: "Index") -> tuple[set[str], str]:
            state = (veil := self.veil(index, place)).state()
            return set() if state == checked else stale(index, veil, excerpts), state

        return self.library.run(job)

    def search(
        self,
        text: str,
        kinds: Sequence[str] = (),
        limit: int = 10,
        min_score: int | None = None,
        place: Place | None = None,
    ) -> list[Hit]:
        """The best items, one hit each. Without a place, from every space and chat."""
        from backstory.work.recall.search import search

        known = [name for kind in self.kinds for name in kind.names]
        for name in set(kinds) - set(known):
            raise BackstoryError(f"There is no kind “{name}”. The kinds are {', '.join(known)}.")
        floor = self.settings.min_score if min_score is None else min_score
        return self.library.run(
            lambda index: search(index, self.veil(index, place), text, kinds or known, place, limit, floor)
        )

    def veil(self, index: "Index", place: Place | None) -> "Veil":
        from backstory.work.recall.veil import Veil

        return Veil(index.database, self.facts, self.forgotten, place)

    def locate(self, id: str) -> tuple[Kind, str]:
        """The kind and the key of an item. The `<kind>:` may be left out."""
        name, _, key = (id := id.strip()).partition(":")
        named = [kind for kind in self.kinds if name.lower() in kind.names]
        for kind in named or self.kinds:
            if full := kind.resolve(key if named else id):
                return kind, full.partition(":")[2]
        raise NotFound(f"Nothing has the id “{id}”. A search gives ids.")

    def exists(self, id: str) -> bool:
        try:
            return bool(self.locate(id))
        except NotFound:
            return False

    def read(self, id: str) -> str:
        kind, key = self.locate(id)
        return kind.read(key)

    def forget(self, id: str, place: Place = OUTSIDE) -> str:
        """Remove one item, undoably, and give its title."""
        with self.home.change(place.actor) as change:
            kind, key = self.locate(id)
            title = kind.forget(key, change)
            change.describe(f"Forget {title}")
        return title

    def undo(self, place: Place = OUTSIDE, id: str | None = None) -> Action:
        """Take back the last action in that chat or, without one, outside chats; or the action with this id."""
        return self.home.undo(place.actor, id)

    def name_chat(self, chat: str, name: str) -> None:
        with self.home.change(None) as change:
            self.chats.revise(chat, change, title=name)
        self.facts.name_chat(Place(chat), name)

    def catch_up(self, progress: Callable[[int], object] = lambda count: None) -> None:
        """Return once all is searchable by meaning too, or the embedder has failed. Fetches the model if need be."""
        self.library.run(lambda index: index.vectors.fill(progress))

    def reindex(self, progress: Callable[[int], object] = lambda count: None) -> dict[str, int]:
        """Gives the number of items of each kind."""
        self.library.run(lambda index: index.database.clear())
        self.library.rescan()
        self.catch_up(progress)
        return self.library.run(lambda index: index.database.counts())
