#!/usr/bin/env python3
"""Score a memory system on how much of the evidence it fits into a small prompt.

    referee.py SYSTEM SET.jsonl             one store per history: recall and silence
    referee.py SYSTEM SET.jsonl --pool N    one store of N messages: speed and memory

SYSTEM is a name from systems.py. Prints lines of JSON. docs/benchmarks.md defines each figure.
"""

import argparse
import itertools
import json
import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from systems import CHARS_PER_TOKEN, SYSTEMS, Chat, Recall

History = dict[str, Any]
EXCERPT = 200
"""Characters of a long message that must appear in one stretch for it to count as shown."""


def squeeze(text: str) -> str:
    return " ".join(text.split())


def shows(context: str, message: str) -> bool:
    starts = range(max(1, len(message) - EXCERPT + 1))
    return any(message[start : start + EXCERPT] in context for start in starts)


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]{4,}|\d+", text.lower()))


def load(system: str, chats: list[Chat], folder: Path) -> tuple[Recall, float]:
    """Fill a new store; the clock stops once it has answered a first question."""
    start = time.perf_counter()
    recall = SYSTEMS[system](chats, folder)
    recall("What did we talk about?", 500)
    return recall, time.perf_counter() - start


def timed(recall: Recall, times: list[float]) -> Recall:
    def ask(question: str, budget: int) -> str:
        start = time.perf_counter()
        context = recall(question, budget)
        times.append(time.perf_counter() - start)
        return context

    return ask


def speed(times: list[float], messages: int, seconds: float) -> dict[str, float]:
    return {
        "p50_ms": round(statistics.median(times) * 1e3, 1),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1] * 1e3, 1),
        "messages_per_s": round(messages / seconds, 1),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def read_histories(file: Path) -> list[History]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def buried(histories: list[History], under: list[History]) -> list[History]:
    """Each history with another's chats around it, as a larger store would have."""
    pairs = zip(histories, itertools.cycle(under))
    return [{**h, "name": f"{h['name']}-buried", "chats": h["chats"] + other["chats"]} for h, other in pairs]


def off_topic_prompts() -> list[str]:
    return Path(__file__).with_name("off-topic.txt").read_text(encoding="utf-8").splitlines()


def message_texts(history: History) -> dict[str, str]:
    return {m["id"]: squeeze(m["content"]) for chat in history["chats"] for m in chat["messages"]}


def scores(history: History, recall: Recall, budget: int) -> dict[str, list[float]]:
    """Each figure, for each question or prompt."""
    texts, evidence, answers, tokens = message_texts(history), [], [], []
    for q in history["questions"]:
        context = squeeze(recall(q["question"], budget)[: budget * CHARS_PER_TOKEN])
        sources = [texts[i] for i in q["evidence"]]
        evidence.append(statistics.fmean(shows(context, source) for source in sources))
        tokens.append(len(context) / CHARS_PER_TOKEN)
        if wanted := words(q["answer"]) & words(" ".join(sources)) - words(q["question"]):
            answers.append(len(wanted & words(context)) / len(wanted))
    prompts = {"silent": off_topic_prompts(), "silent_on_its_own": history.get("off_topic")}
    silences = {name: [float(not recall(p, budget).strip()) for p in texts] for name, texts in prompts.items() if texts}
    return {"evidence": evidence, "answer_words": answers, **silences, "tokens": tokens}


def quality(system: str, histories: list[History], budgets: list[int], scratch: Path) -> Iterator[dict[str, float]]:
    results: dict[int, list[dict[str, list[float]]]] = {budget: [] for budget in budgets}
    for history in histories:
        recall, _ = load(system, history["chats"], scratch / history["name"])
        for budget, parts in results.items():
            parts.append(scores(history, recall, budget))
    for budget, parts in results.items():
        yield {
            "budget": budget,
            **{name: round(statistics.fmean(v for p in parts for v in p[name]), 3) for name in parts[0]},
        }


def pooled(histories: list[History], size: int) -> Iterator[Chat]:
    """Repeat the set's chats up to `size` messages, each copy marked so that no two texts are equal."""
    for copy in itertools.count():
        for chat in (chat for history in histories for chat in history["chats"]):
            messages = [{**m, "content": f"{m['content']} ({copy})"} for m in chat["messages"][:size]]
            yield {**chat, "id": f"{chat['id']}-{copy}", "messages": messages}
            if (size := size - len(messages)) == 0:
                return


def scale(system: str, histories: list[History], budget: int, size: int, scratch: Path) -> Iterator[dict[str, float]]:
    """Each round asks the next ten questions of each history."""
    recall, seconds = load(system, list(pooled(histories, size)), scratch / "pool")
    for start in itertools.count(step=10):
        times: list[float] = []
        ask = timed(recall, times)
        for history in histories:
            for q in history["questions"][start : start + 10]:
                ask(q["question"], budget)
        yield {"messages": size, **speed(times, size, seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("set", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[500], help="tokens per question")
    parser.add_argument("--histories", type=int, help="use only the first so many")
    parser.add_argument("--pool", type=int, help="messages in one large store")
    parser.add_argument("--under", type=Path, help="a set in whose chats to bury each history")
    parser.add_argument("--rounds", action="store_true", help="with --pool, ask again for each line of input")
    args = parser.parse_args()
    histories = read_histories(args.set)[: args.histories]
    histories = buried(histories, read_histories(args.under)) if args.under else histories
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if args.pool:
            rounds = scale(args.system, histories, args.budgets[0], args.pool, Path(scratch))
            results = (next(rounds) for _ in itertools.chain([""], sys.stdin if args.rounds else ()))
        else:
            results = quality(args.system, histories, args.budgets, Path(scratch))
        for figures in results:
            name = args.set.stem + "-buried" * bool(args.under)
            print(json.dumps({"system": args.system, "set": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
