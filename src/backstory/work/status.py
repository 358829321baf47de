"""How a store and its model server are doing."""

import msgspec

from backstory.base.errors import BackstoryError, ModelError, explain
from backstory.work.importers import report
from backstory.work.library import Index
from backstory.work.store import Store


class Status(msgspec.Struct, kw_only=True):
    home: str
    server: str = ""
    """Empty if none answers."""
    server_problem: str = ""
    model: str = ""
    context: int
    embedder: str
    counts: dict[str, int] = {}
    unembedded: int = 0
    problems: list[str] = []
    """Files that cannot be read."""
    learning: list[str] = []
    imports: list[str] = []
    faults: list[str] = []
    """What has failed lately in this process."""

    def lines(self) -> list[str]:
        waiting = f", {self.unembedded:,} passages still to embed (keyword search finds them)"
        stored = ", ".join(f"{kind} {count:,}" for kind, count in sorted(self.counts.items()))
        return [
            f"Home: {self.home}",
            f"Model server: {self.server or self.server_problem}",
            f"Context: {self.context:,} tokens" + (f" ({self.model})" if self.model else ""),
            f"Stored: {stored or 'nothing yet'}",
            f"Embedder: {self.embedder}{waiting if self.unembedded else ''}",
            *self.learning,
            *self.imports,
            *(f"Unreadable: {problem}" for problem in self.problems),
            *(f"Fault: {fault}" for fault in self.faults),
        ]


def status(store: Store) -> Status:
    server = store.server
    found = Status(
        home=str(store.home.root), context=server.context(server.last_model), embedder=store.settings.embedder
    )
    try:
        server.models()
        found.server = server.url()
        found.model = server.current_model()
    except ModelError as error:
        found.server_problem = str(error)

    def count(index: Index) -> None:
        found.counts, found.problems = index.database.counts(), index.database.problems()
        found.unembedded = index.vectors.waiting()

    try:
        store.library.run(count)
    except (BackstoryError, OSError) as error:
        found.problems = [explain(error)]
    with store.home.tolerating("Reading the state of learning"):
        found.learning = store.learning.status_lines()
    found.imports = report.status_lines(store.home)
    found.faults = list(store.home.faults)
    return found
