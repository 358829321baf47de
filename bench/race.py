"""Times Backstory and its peers side by side, each on a store of the same messages.

    python bench/race.py PEERS SET.jsonl [--pool 10000] [--rounds 7]

Each system imports alone. They then take turns at answering, so that a slow spell of the machine hits them all.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from referee import pooled, read_histories
from speed import Model, added_by_proxy, servers
from systems import backstory_memory

REFEREE = Path(__file__).with_name("referee.py")


def rounds_of(process: subprocess.Popen[str]) -> Iterator[dict[str, float]]:
    """The referee answers ten new questions from each history whenever it is sent a line."""
    while True:
        yield json.loads(next(line for line in process.stdout if line.startswith("{")))
        print(file=process.stdin, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path, help="the folder that install-peers filled")
    parser.add_argument("set", type=Path)
    parser.add_argument("--pool", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    pythons = {"backstory": sys.executable} | {n: arguments.peers / n / "bin/python" for n in ("mem0", "mempalace")}
    histories, model = read_histories(arguments.set), Model()
    questions = (q["question"] for history in histories for q in history["questions"])
    model.load(32_768)
    with contextlib.ExitStack() as stack:
        systems = {}
        for name, python in pythons.items():
            command = [python, REFEREE, name, arguments.set, "--pool", str(arguments.pool), "--rounds"]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
            systems[name] = rounds_of(stack.enter_context(process))
            print(json.dumps(next(systems[name])), flush=True)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with backstory_memory(list(pooled(histories, arguments.pool)), folder) as memory:
            memory.home.configure({"learn": False})
        url = stack.enter_context(servers.backstory(model.url, memory.home.root))
        rounds = []
        for _ in range(arguments.rounds):
            figures = {name: next(system)["p50_ms"] for name, system in systems.items()}
            figures["proxy"] = added_by_proxy(url, model, lambda: next(questions), pause=0)
            figures["proxy after a pause"] = added_by_proxy(url, model, lambda: next(questions), pause=0.1)
            rounds.append(figures)
            print(json.dumps({name: round(value, 1) for name, value in figures.items()}), flush=True)
    print(json.dumps({f"median {name}": round(statistics.median(r[name] for r in rounds), 1) for name in rounds[0]}))


if __name__ == "__main__":
    main()
