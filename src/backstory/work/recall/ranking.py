"""Turns signals into chances, with small networks whose weights `bench/fit.py` finds."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import numkong
import numpy as np

from backstory.work.recall.candidates import Array
from backstory.work.recall.signals import Signals

FAINT = 0.0005
"""A smaller chance is not worth its tokens, even if they are free."""
FEW = 50
"""Among so few passages even an unrelated one ranks high, so each must have some tie to the question."""
RESTATEMENT = 0.8
"""Passages with this cosine are about the same thing."""


class Network:
    """A linear model plus one hidden layer."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.names: list[str] = weights["names"]
        self._linear, hidden, self._bias, self._out = (
            np.array(weights[part], np.float32) for part in ("linear", "hidden", "bias", "out")
        )
        # NumPy would start threads for this product, and wait long for them while a language model has the cores.
        self._hidden = numkong.dots_pack(hidden.T.copy(), dtype="float32")
        self._offset: float = weights["offset"]

    def __call__(self, signals: Mapping[str, Any]) -> Array:
        """A score for each candidate, or a single one if the signals are plain numbers."""
        inputs = np.atleast_2d(np.array([signals[name] for name in self.names], np.float32).T).copy()
        hidden = np.asarray(numkong.dots_packed(inputs, self._hidden), np.float32) + self._bias
        scores: Array = inputs @ self._linear + np.maximum(hidden, 0) @ self._out + self._offset
        return scores


@cache
def networks() -> dict[str, Network]:
    """A `ranker` and a `gate`, each `with vectors` and `without vectors`."""
    weights = msgspec.json.decode(files(__package__).joinpath("weights.json").read_bytes())
    return {name: Network(network) for name, network in weights.items()}


def chances(signals: Signals, days: Array) -> Array | None:
    """For each candidate, that it is what the question needs. None if nothing stored bears on the question."""
    mode = "with vectors" if signals.likeness.any() else "without vectors"
    if networks()[f"gate {mode}"](signals.whole)[0] < 0:
        return None
    scores = networks()[f"ranker {mode}"](signals.each)
    odds = np.exp(scores - scores.max())
    # Of passages that say the same thing differently, the newest may be the correction, so it is never left out.
    best = int(odds.argmax())
    restated = np.flatnonzero((signals.likeness[best] > RESTATEMENT) & (days > days[best]))
    if len(restated):
        odds[restated[days[restated].argmax()]] = 1
    shares: Array = odds / odds.sum()
    # In a small store even the least likely passage has a fair share, so the bar is set against a random pick.
    return shares * ((signals.linked | (signals.total > FEW)) & (shares >= max(FAINT, 0.7 / (signals.total + 5))))
