"""Scores passages for a question by keywords and meaning."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backstory.base.index.catalog import Catalog, Mask
from backstory.base.text import terms
from backstory.work.library import Index
from backstory.work.recall.search import _scores


class Ranking(NamedTuple):
    ids: NDArray[Any]
    chances: NDArray[Any]
    lengths: NDArray[Any]


def rank(index: Index, text: str, earlier: Sequence[str], visible: Callable[[Catalog], Mask]) -> Ranking | None:
    words = list(dict.fromkeys(terms(text[:1000])))
    vectors = index.vectors.query([text[:1000]]) if words else None
    with index.database.lock:
        catalog = index.catalog
        catalog.refresh()
        scores = _scores(catalog, words, None if vectors is None else vectors[0]) * visible(catalog)
        ids = np.flatnonzero(scores >= 50)
        return Ranking(ids, (scores[ids] / 100) ** 8, catalog["length"][ids]) if len(ids) else None
