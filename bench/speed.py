"""Times each feature through each door, on stores of several sizes. Prints a line of JSON for each store.

    python bench/speed.py 1000 10000 100000
    python bench/speed.py 1000000 --made-up-vectors --recall-only
    python bench/speed.py --seeds 50 5000

The text is sentences from the docstrings of Python's standard library, which nothing here was tuned on.
"""

import argparse
import ast
import contextlib
import itertools
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from unittest.mock import patch

import anyio
import numpy as np
from mcp import Client

from backstory import Memory
from backstory.base.embedder import OnnxEmbedder, unit
from backstory.base.text import sentences, squeeze

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers
from scripted import Chat, Model, http

generator = random.Random(0)
numbers = itertools.count()


@cache
def prose() -> list[str]:
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                found += [s.strip() for s in sentences(squeeze(ast.get_docstring(node) or "")) if 40 < len(s) < 160]
    return found


def text(count: int = 2) -> str:
    return " ".join(generator.choices(prose(), k=count))


def question() -> str:
    return f"What did I say about {' '.join(text(1).split()[1:7])}?"


def fill(home: Path, messages: int, made_up_vectors: bool) -> float:
    """Gives the messages imported each second."""
    with (file := home.with_suffix(".jsonl")).open("w", encoding="utf-8") as lines:
        for chat in range(messages // 20):
            said = [{"role": ("user", "assistant")[n % 2], "content": text()} for n in range(20)]
            created = (datetime(2025, 1, 1) + timedelta(minutes=17 * chat)).isoformat()
            print(json.dumps({"id": f"c{chat}", "created": created, "messages": said}), file=lines)
    noise = np.random.default_rng(0)
    made_up = patch.object(
        OnnxEmbedder, "passages", lambda _, texts: unit(noise.random((len(texts), 384), np.float32) - 0.5)
    )
    with Memory(home) as memory, made_up if made_up_vectors else contextlib.nullcontext():
        start = time.perf_counter()
        memory.import_chats(file)
        return messages / (time.perf_counter() - start)


def times(action: Callable[[], object], repeats: int) -> list[float]:
    took = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        took.append((time.perf_counter() - start) * 1000)
    return took


def median(action: Callable[[], object], repeats: int = 15) -> float:
    return statistics.median(times(action, repeats))


def recalling(home: Path) -> dict[str, float]:
    with Memory(home) as memory:
        [first] = times(lambda: memory.recall(question()), 1)
        took = times(lambda: memory.recall(question()), 200)
    return {
        "python open and first recall": first,
        "python recall": statistics.median(took),
        "python recall p95": statistics.quantiles(took, n=20)[-1],
    }


def python(home: Path) -> dict[str, float]:
    with Memory(home) as memory:
        return {
            "python search": median(lambda: memory.search(question())),
            "python remember": median(lambda: memory.remember(f"Label {next(numbers)}: a value")),
            "python read": median(lambda: memory.read("chat:c7")),
            "python forget and undo": median(lambda: (memory.forget("chat:c7"), memory.undo())),
            "python save": median(lambda: memory.save("c7", "docs", str(next(numbers)))),
        }


def run(home: Path, *arguments: str) -> None:
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | {"BACKSTORY_HOME": str(home)}, capture_output=True, check=True
    )


def command_line(home: Path) -> dict[str, float]:
    verbs = {
        "--help": lambda: ["--help"],
        "remember": lambda: ["remember", f"Label {next(numbers)}: a value"],
        "read": lambda: ["read", "chat:c7"],
        "recall": lambda: ["recall", question()],
        "search": lambda: ["search", question()],
    }
    return {
        "bare python": median(lambda: run(home, "-c", "pass"), 9),
        "python importing click": median(lambda: run(home, "-c", "import click"), 9),
        **{
            f"cli {name}": median(lambda verb=verb: run(home, "-m", "backstory", *verb()), 5)
            for name, verb in verbs.items()
        },
    }


def first_token(url: str, messages: list[dict[str, str]]) -> float:
    start = time.perf_counter()
    with http.stream(
        "POST", f"{url}/chat/completions", json={"model": "m", "messages": messages, "stream": True}
    ) as response:
        lines = response.iter_lines()
        next(line for line in lines if '"content": "' in line)
        took = (time.perf_counter() - start) * 1000
        list(lines)
    return took


def added_by_proxy(url: str, model: Model, ask: Callable[[], str], pause: float) -> float:
    """On turns 41 to 60 of one chat without a chat header, against the same requests sent straight to the server."""
    messages, added = [], []
    for _ in range(60):
        messages.append({"role": "user", "content": ask()})
        model.replies = [reply := text(6), reply]
        time.sleep(pause)
        direct = first_token(model.url, messages)
        time.sleep(pause)
        added.append(first_token(f"{url}/v1", messages) - direct)
        messages.append({"role": "assistant", "content": reply})
    return statistics.median(added[40:])


def proxy(url: str, model: Model) -> dict[str, float]:
    back_to_back, paused = (added_by_proxy(url, model, question, pause) for pause in (0, 0.1))
    chat = Chat(url, stream=True)
    for _ in range(50):
        model.replies = [text(6)]
        chat.say(question())
    commands = ("/memories find a file that is closed", "/memories status", "remember global: City: Lyon", "/compact")
    return {
        "proxy adds, turns back to back": back_to_back,
        "proxy adds, after a pause": paused,
        **{
            f"proxy {' '.join(command.split()[:2])}": median(lambda command=command: chat.say(command), 5)
            for command in commands
        },
    }


async def tools(url: str) -> dict[str, float]:
    calls = {
        "recall": lambda: {"query": question()},
        "read": lambda: {"filename": "chat:c7"},
        "memorize": lambda: {"title": f"Note {next(numbers)}", "body": text(5)},
        "browse": dict,
    }
    took: dict[str, list[float]] = {name: [] for name in calls}
    async with Client(f"{url}/mcp") as client:
        for (name, arguments), _ in itertools.product(calls.items(), range(15)):
            start = time.perf_counter()
            assert not (await client.call_tool(name, arguments())).is_error
            took[name].append((time.perf_counter() - start) * 1000)
    return {f"mcp {name}": statistics.median(values) for name, values in took.items()}


def page(url: str) -> dict[str, float]:
    views = {"": lambda: {"q": question()}, "chats": dict, "facts": dict, "history": dict, "status": dict}
    return {
        f"page {name or 'search'}": median(
            lambda name=name, query=query: http.get(f"{url}/{name}", params=query()).raise_for_status(), 7
        )
        for name, query in views.items()
    }


def every_door(home: Path) -> dict[str, float]:
    model = Model()
    model.load(32_768)
    (home / "config.toml").write_text("learn = false\n", encoding="utf-8")
    figures = python(home) | command_line(home)
    with servers.backstory(model.url, home) as url:
        figures |= proxy(url, model) | anyio.run(tools, url) | page(url)
    with Memory(home) as memory:
        figures["python export"] = median(lambda: memory.export(home.parent / "all.jsonl"), 1)
        figures["python purge"] = median(lambda: memory.purge("chat:c9"), 1)
    return figures


def seeds(home: Path, files: int) -> dict[str, float]:
    for number in range(files):
        (folder := home / "memories" / f"{'abcdefghijklmnopqrstuvwxy'[number % 25]} topics").mkdir(
            parents=True, exist_ok=True
        )
        seed = {"date": "2026-03-04T08:15:00.000Z", "root_input": "", "direct_input": text(1), "output": text(2)}
        (folder / f"{number}.json").write_text(json.dumps([seed]), encoding="utf-8")
    figures = {"first index": median(lambda: run(home, "-m", "backstory", "reindex"), 1)}
    figures["cli table"] = median(lambda: run(home, "-m", "backstory", "table"), 3)
    with servers.backstory(Model().url, home) as url:
        for command in ("list", "table", "find a file that is closed"):
            figures[f"/memories {command.split()[0]}"] = median(
                lambda command=command: Chat(url).say(f"/memories {command}")
            )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--seeds", action="store_true", help="the sizes count saved files, not messages")
    parser.add_argument("--made-up-vectors", action="store_true")
    parser.add_argument("--recall-only", action="store_true")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch, "home")
            if arguments.seeds:
                figures = seeds(home, size)
            else:
                figures = {"import, messages a second": fill(home, size, arguments.made_up_vectors)} | recalling(home)
                figures["index MB"] = sum(path.stat().st_size for path in home.glob("index/*.db")) / 2**20
                peak = {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
                figures |= peak if arguments.recall_only else every_door(home)
        print(json.dumps({"size": size, **{name: round(value, 1) for name, value in figures.items()}}), flush=True)


if __name__ == "__main__":
    main()
