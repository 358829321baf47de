"""Gives passages their vectors, behind keyword search's back."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.base.embedder import Embedder, Floats, embedder_for
from backstory.base.errors import Cancelled, ModelError, Unreachable
from backstory.base.home import Home
from backstory.base.index.database import Database

BATCH = 128
AT_ONCE = 8
"""So few passages are embedded before a search rather than behind it."""
RETRY_SECONDS = 30


def quantize(vectors: Floats) -> NDArray[np.int8]:
    """Each vector uses the whole range. Its scale is not kept, because cosines do not depend on it."""
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    quantized: NDArray[np.int8] = np.rint(vectors * (127 / peaks)).astype(np.int8)
    return quantized


class Vectors:
    def __init__(self, home: Home, database: Database) -> None:
        self._home, self._database = home, database
        self._working = threading.Lock()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._resting_until = 0.0
        self._serving: Embedder | None = None

    def close(self) -> None:
        self._closed = True
        if self._thread and self._working.locked():
            self._thread.join()

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def waiting(self) -> int:
        """Passages without a vector."""
        if not (embedder := embedder_for(self._home.settings)):
            return 0
        table = "unembedded" if self._database.meta("embedder") == embedder.name else "passages"
        return int(self._database.query(f"SELECT count(*) FROM {table}")[0][0])

    def ready(self, complete: bool = True) -> Embedder | None:
        """The embedder that made the stored vectors. None while keyword search has to serve alone.

        Without `complete`, the passages that still wait are not needed, and not waited for.
        """
        embedder = embedder_for(self._home.settings)
        if not embedder or time.monotonic() < self._resting_until:
            return None
        with self._resting_after_failure():
            current = self._database.meta("embedder") == embedder.name
            table = "unembedded" if current else "passages"
            needed = complete or not current
            waiting = len(self._database.query(f"SELECT 1 FROM {table} LIMIT ?", AT_ONCE + 1)) if needed else 0
            if not embedder.ready() or waiting > AT_ONCE:
                self.fill_later()
                return embedder if current and embedder.ready() else None
            if waiting or not current:
                self._embed_batch(embedder)
            embedder.load()
            return embedder
        return None

    def begin(self, text: str) -> None:
        """Have `query` find its answer ready. Nothing is loaded or waited for here."""
        if self._serving and self._serving is embedder_for(self._home.settings):
            self._serving.begin(text)

    def query(self, text: str, complete: bool = True) -> Floats | None:
        if embedder := self.ready(complete):
            with self._resting_after_failure():
                vector, self._serving = embedder.query(text), embedder
                if len(vector) == self._database.meta("dimensions"):
                    return vector
                self._adopt(embedder, force=True)  # The server has another model under the same name.
        return None

    def fill(self, progress: Callable[[int], Any] = lambda count: None) -> None:
        """Embed all that waits, fetching the model first if need be."""
        with self._resting_after_failure(), contextlib.suppress(Cancelled):
            while (embedder := embedder_for(self._home.settings)) and not self._closed:
                embedder.fetch()
                if not (count := self._embed_batch(embedder)):
                    break
                progress(count)

    def fill_later(self) -> None:
        if time.monotonic() >= self._resting_until and not (self._thread and self._thread.is_alive()):
            thread = threading.Thread(target=self.fill, name="embedding", daemon=True)
            thread.start()
            self._thread = thread

    @contextlib.contextmanager
    def _resting_after_failure(self) -> Iterator[None]:
        with self._home.tolerating("Embedding (keyword search serves meanwhile)"):
            try:
                yield
            except Exception:
                self._resting_until, self._serving = time.monotonic() + RETRY_SECONDS, None
                raise

    def _adopt(self, embedder: Embedder, force: bool = False) -> None:
        database = self._database
        if force or database.meta("embedder") != embedder.name:
            floor, dimensions = embedder.floor(), embedder.queries(["size"]).shape[1]
            with database.transaction():
                database.query("DELETE FROM vectors")
                database.query("INSERT OR IGNORE INTO unembedded SELECT id FROM passages")
                for name, value in {"embedder": embedder.name, "floor": floor, "dimensions": dimensions}.items():
                    database.set_meta(name, value)

    def _embed_batch(self, embedder: Embedder) -> int:
        database = self._database
        with self._working:
            if self._closed:
                return 0
            self._adopt(embedder)
            newest = database.query("SELECT passage FROM unembedded ORDER BY 1 DESC LIMIT ?", BATCH)
            passages = database.passages(id for (id,) in newest)
            if not passages:
                return 0
            vectors = self._embed(embedder, [passage.embedded for passage in passages.values()])
            if any(vector and len(vector) != database.meta("dimensions") for vector in vectors):
                self._adopt(embedder, force=True)
                return len(passages)
            with database.transaction():
                if database.meta("embedder") == embedder.name:
                    rows = [(vector, id) for id, vector in zip(passages, vectors, strict=True) if vector]
                    database.execute_many(
                        "REPLACE INTO vectors SELECT NULL, passage, ? FROM unembedded WHERE passage = ?", rows
                    )
                    database.execute_many("DELETE FROM unembedded WHERE passage = ?", [(id,) for id in passages])
            return len(passages)

    def _embed(self, embedder: Embedder, texts: list[str]) -> list[bytes | None]:
        """A text that the model refuses goes without a vector, and does not hold up the others."""
        try:
            return [vector.tobytes() for vector in quantize(embedder.passages(texts))]
        except (Unreachable, Cancelled):
            raise
        except ModelError:
            embedder.passages(["Is it this text, or does the server refuse every text?"])
            if len(texts) == 1:
                return [None]
            middle = len(texts) // 2
            return self._embed(embedder, texts[:middle]) + self._embed(embedder, texts[middle:])
