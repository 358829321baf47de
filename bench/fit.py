"""Fits recall's ranker and gate, and reports them cross-validated by history.

    python bench/fit.py DATA_FOLDER STORES [--write] [--ablate]

STORES is a scratch folder in which the imported histories are kept between runs.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from prompts import ABOUT_A_REPLY, FIRST_WORDS, OFF_TOPIC, OFF_TOPIC_ABROAD
from referee import History, buried, read_histories, scores, words
from systems import backstory_memory

from backstory import Memory
from backstory.base.text import terms
from backstory.base.text import words as split_words
from backstory.work.recall import ranking
from backstory.work.recall.candidates import CANDIDATES
from backstory.work.recall.question import understand
from backstory.work.recall.signals import Signals, measure

MODES = ("with vectors", "without vectors")
FOLDS, MEMBERS, HIDDEN, DECAY, STEPS = 5, 8, 16, 0.015, 2200
WEIGHTS = {"beam": 7.0}
"""Of a question, by its set. There are few about long chats with an assistant, which are nearest to our users'."""
EVERYDAY = Path(__file__).with_name("everyday.jsonl")
MISSED = 6.0
"""How much worse it is to stay silent on a question than to speak up on an off-topic prompt."""


@dataclass
class Example:
    signals: Signals
    weight: float
    relevant: bool = True
    evidence: np.ndarray | None = None
    """Each candidate's share of the evidence; NaN for one that is neither right nor wrong."""


@dataclass
class Store:
    name: str
    fold: int
    history: History
    memory: Memory
    examples: dict[str, list[Example]] = field(default_factory=lambda: {mode: [] for mode in MODES})


class Examiner:
    """Makes examples from one store, whole or cut down to a few passages as a new user's is."""

    def __init__(self, store: Store) -> None:
        self.store, self.random = store, random.Random(store.history["name"])
        self.index = store.memory.library.run(lambda index: index)
        self.index.catalog.refresh()
        self.passages = self.index.database.passages(range(self.index.catalog.size))
        ids = {(f"chat:{c['id']}", n): m["id"] for c in store.history["chats"] for n, m in enumerate(c["messages"], 1)}
        self.message = {id: ids[p.entry.item, p.entry.line] for id, p in self.passages.items()}

    def few(self, keeping: list[int], among: list[int] | None = None) -> list[int]:
        among = among or list(self.passages)
        return keeping + self.random.sample(among, min(len(among), self.random.choice([1, 3, 10, 30])))

    def add(
        self, text: str, weight: float, right: dict[int, float] | None, only: list[int] | None = None, rank: bool = True
    ) -> None:
        catalog = self.index.catalog
        if not (question := understand(text, (), catalog.speakers, date.today())):
            return
        visible = catalog["alive"] & (only is None or np.isin(np.arange(catalog.size), only))
        for mode, vector in zip(MODES, (self.index.vectors.query(question.text), None), strict=True):
            if signals := measure(catalog, question, vector, visible):
                evidence = np.array([right.get(id, 0) for id in signals.ids]) if right and rank else None
                self.store.examples[mode].append(Example(signals, weight, bool(right), evidence))

    def evidence(self, question: dict[str, Any]) -> dict[int, float]:
        """Of a long message, the passage with most words of the answer, and then of the question."""
        right, answer, asked = {}, words(question["answer"]) - words(question["question"]), words(question["question"])
        share = len(question["evidence"]) ** -0.75  # Questions with much evidence count a little more.
        answering: dict[int, int] = {}
        for message in question["evidence"]:
            held = {id: words(self.passages[id].text) for id, of in self.message.items() if of == message}
            right |= dict.fromkeys(held, np.nan)
            best = max(held, key=lambda id: 2 * len(held[id] & answer) + len(held[id] & asked))
            right[best], answering[best] = share, len(held[best] & answer)
        # Half of the credit goes by how much of the answer a passage holds.
        for id, count in answering.items() if any(answering.values()) else ():
            right[id] = share * (1 + count / np.mean(list(answering.values()))) / 2
        return right

    def telling_words(self, id: int, count: int) -> str:
        found = list(
            dict.fromkeys(
                word.lower() for word in split_words(self.passages[id].text) if terms(word) and word.isalpha()
            )
        )
        rare = sorted(found, key=lambda word: len(self.index.catalog.postings(terms(word)[0])))[: count * 2]
        chosen = self.random.sample(rare, min(count, len(rare)))
        return " ".join(word for word in found if word in chosen)

    def benchmark(self, others: list[str]) -> None:
        replies = [id for id, passage in self.passages.items() if passage.entry.role == "assistant"]
        weight = WEIGHTS.get(self.store.name, 1)
        for number, question in enumerate(self.store.history["questions"]):
            self.add(question["question"], weight, right := self.evidence(question))
            if weight > 1 or number % 8 == 0:
                self.add(question["question"], 0.5, right, self.few(list(right)))
        for id in self.random.sample(replies, min(12, len(replies))):
            right = {other: np.nan for other, of in self.message.items() if of == self.message[id]} | {id: 1}
            self.add(self.random.choice(ABOUT_A_REPLY).format(self.telling_words(id, 4)), 1, right)
        for id in self.random.sample(list(self.passages), 6):
            self.add(self.telling_words(id, self.random.choice([1, 2])), 0.5, {id: 1}, rank=False)
        for text in self.random.sample(OFF_TOPIC, 70) + self.store.history.get("off_topic", []):
            self.add(text, 1, None)
        for text in self.random.sample(OFF_TOPIC, 15) + self.random.sample(others, 10):
            self.add(text, 1, None, self.few([]))

    def new_store(self) -> None:
        for id, (_, question) in zip(sorted(self.passages), FIRST_WORDS, strict=True):
            rest = [other for other in self.passages if other != id]
            for _ in range(4):
                self.add(question, 2, {id: 1}, self.few([id], rest))
                self.add(question, 1.5, None, self.few([], rest))
        for text in OFF_TOPIC + OFF_TOPIC_ABROAD * 8:
            self.add(text, 1.5, None, self.few([]))


def train(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, seed: int) -> list[np.ndarray]:
    """Adam on the cross-entropy of a softmax over each example's candidates. NaN targets are left out of it."""
    generator, size = np.random.default_rng(seed), inputs.shape[2]
    shapes = [(0, size), (0.5 / size**0.5, (size, HIDDEN)), (0.3, HIDDEN), (0.1, HIDDEN)]
    parts = [generator.normal(0, spread, shape).astype(np.float32) for spread, shape in shapes]
    linear, hidden, bias, out = parts
    means, squares = [0 * part for part in parts], [0 * part for part in parts]
    counted, targets, steps = ~np.isnan(targets), np.nan_to_num(targets), STEPS
    for step in range(1, steps + 1):
        batch = generator.choice(len(inputs), 32 if inputs.shape[1] > 2 else 256, p=weights / weights.sum())
        rows = inputs[batch].reshape(-1, size)
        active = np.maximum(rows @ hidden + bias, 0)
        logits = (rows @ linear + active @ out).reshape(len(batch), -1)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * counted[batch] + 1e-30
        shares = odds / odds.sum(axis=1, keepdims=True) * targets[batch].sum(axis=1, keepdims=True)
        error = ((shares - targets[batch]) / len(batch)).astype(np.float32).ravel()
        inner, decay = error[:, None] * out * (active > 0), DECAY if inputs.shape[1] > 2 else DECAY / 10
        gradients = [
            rows.T @ error + 0.3 * decay * linear,
            rows.T @ inner + decay * hidden,
            inner.sum(0),
            active.T @ error + decay * out,
        ]
        for part, mean, square, gradient in zip(parts, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            part -= 0.02 * (1 - step / steps) * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    return parts


def network(
    names: list[str], rows: list[np.ndarray], targets: np.ndarray, weights: np.ndarray, gate: bool
) -> dict[str, Any]:
    """The mean of several networks, as one, with the standardising of its inputs folded in."""
    every = np.concatenate(rows)
    mean, spread = every.mean(axis=0), np.where(every.std(axis=0) > 1e-6, every.std(axis=0), np.inf)
    inputs = np.zeros((len(rows), targets.shape[1], len(names) + 1), np.float32)
    for example, values in zip(inputs, rows, strict=True):
        example[: len(values)] = np.c_[(values - mean) / spread, np.ones(len(values))]
    members = [train(inputs, targets, weights, seed) for seed in range(MEMBERS)]
    linear = np.mean([member[0] for member in members], axis=0)
    hidden, bias, out = (np.concatenate([member[part] for member in members], axis=-1) for part in (1, 2, 3))
    out = out / MEMBERS
    # The gate is trained as a choice between the question's signals and a row of zeros, which stands for silence.
    silence = np.maximum(bias, 0) @ out if gate else 0
    parts = {
        "linear": linear[:-1] / spread,
        "hidden": hidden[:-1] / spread[:, None],
        "bias": bias + hidden[-1] - (mean / spread) @ hidden[:-1],
        "out": out,
        "offset": linear[-1] - (mean / spread) @ linear[:-1] - silence,
    }
    return {"names": names, **{name: np.round(np.float64(value), 4).tolist() for name, value in parts.items()}}


def fit_ranker(examples: list[Example], without: str = "") -> dict[str, Any]:
    examples = [example for example in examples if example.evidence is not None and np.nansum(example.evidence)]
    names = [name for name in examples[0].signals.each if name.partition(".")[0] != without]
    targets = np.full((len(examples), CANDIDATES), np.nan)
    for target, example in zip(targets, examples, strict=True):
        target[: len(example.evidence)] = example.evidence
    rows = [np.array([example.signals.each[name] for name in names], np.float32).T for example in examples]
    return network(names, rows, targets, np.array([example.weight for example in examples]), gate=False)


def fit_gate(examples: list[Example]) -> dict[str, Any]:
    names = list(examples[0].signals.whole)
    rows = [np.array([[example.signals.whole[name] for name in names]], np.float32) for example in examples]
    targets = np.array([[example.relevant, not example.relevant] for example in examples], float)
    weights = np.array([example.weight * (MISSED if example.relevant else 1) for example in examples])
    return network(names, rows, targets, weights, gate=True)


def fit(stores: list[Store], modes: tuple[str, ...], without: str = "") -> dict[str, Any]:
    fitted = {}
    for mode in modes:
        examples = [example for store in stores for example in store.examples[mode]]
        fitted |= {f"ranker {mode}": fit_ranker(examples, without), f"gate {mode}": fit_gate(examples)}
    return fitted


def held_out(stores: list[Store], mode: str, budgets: list[int], without: str = "") -> Iterator[dict[str, Any]]:
    """Scores `Memory.recall` on each history with weights that were fitted without it."""
    results: dict[tuple[str, int], list[dict[str, list[float]]]] = {}
    for fold in range(FOLDS):
        fitted = fit([store for store in stores if store.fold != fold], (mode,), without)
        networks = {name: ranking.Network(weights) for name, weights in fitted.items()}
        for store in (store for store in stores if store.fold == fold):
            with (
                patch.object(ranking, "networks", networks.copy),
                Memory(store.memory.home.root, embedder=None if mode == MODES[0] else "none") as memory,
            ):
                for budget in budgets:
                    ask: Callable[[str, int], str] = lambda text, tokens: memory.recall(text, tokens).text  # noqa: E731
                    results.setdefault((store.name, budget), []).append(scores(store.history, ask, budget))
    for (name, budget), parts in results.items():
        figures = {figure: round(float(np.mean([v for part in parts for v in part[figure]])), 3) for figure in parts[0]}
        yield {"system": "backstory", "mode": mode, "without": without, "set": name, "budget": budget, **figures}


def load(data: Path, scratch: Path) -> list[Store]:
    sets = {file.stem: read_histories(file) for file in (data / "beam.jsonl", data / "locomo.jsonl", EVERYDAY)}
    sets["buried"] = buried(sets["everyday"], sets["beam"])
    stores = [
        Store(name, number % FOLDS, history, backstory_memory(history["chats"], scratch / history["name"]))
        for name, histories in sets.items()
        for number, history in enumerate(histories)
    ]
    for store in stores:
        strangers = sets["beam" if store.name == "locomo" else "locomo"]
        others = [question["question"] for history in strangers for question in history["questions"]]
        Examiner(store).benchmark(others)
    chats = [
        {"id": f"{n:02}", "messages": [{"id": n, "role": "user", "content": said}]}
        for n, (said, _) in enumerate(FIRST_WORDS)
    ]
    new = Store("new", -1, {"name": "new", "chats": chats}, backstory_memory(chats, scratch / "new"))
    Examiner(new).new_store()
    return [*stores, new]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[250, 500])
    parser.add_argument("--write", action="store_true", help="fit on everything and replace the package's weights")
    parser.add_argument("--ablate", action="store_true", help="also leave out each group of signals in turn")
    arguments = parser.parse_args()
    stores = load(arguments.data, arguments.stores)
    if arguments.write:
        lines = (f"{json.dumps(name)}: {json.dumps(weights)}" for name, weights in fit(stores, MODES).items())
        Path(ranking.__file__).with_name("weights.json").write_text(
            "{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8"
        )
    runs = [(MODES[0], arguments.budgets, "")]
    if arguments.ablate:
        groups = dict.fromkeys(name.partition(".")[0] for name in stores[0].examples[MODES[0]][0].signals.each)
        runs += [(MODES[1], [500], ""), *((MODES[0], [500], group) for group in groups)]
    for run in runs:
        for figures in held_out(stores, *run):
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
