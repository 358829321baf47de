"""Does random work on a home and is killed in the middle of it, again and again.

    crashing.py HOME UPSTREAM TRIALS

Prints a line of JSON for each write that was acknowledged.
"""

import itertools
import json
import os
import random
import signal
import sys
from pathlib import Path

from backstory import Memory
from backstory.work.turn.conversation import Caller

home, upstream, trials = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
TOUCHES_DISK = {"open", "os.rename", "os.remove", "os.mkdir", "os.chmod", "os.truncate", "sqlite3.connect"}


def chat(memory, word):
    turn = memory.turn({"model": "m", "messages": [{"role": "user", "content": f"I keep {word}."}]}, Caller(chat=word))
    list(turn.prepare())
    assert turn.finish({"role": "assistant", "content": "Noted."}) == ""
    turn.close()
    return f"chat:{word}"


def fact(memory, word):
    return memory.remember(f"Label {word}: {word}")[0].fact.id


def imported(memory, word):
    chats = [{"id": f"{word}-{n}", "messages": [{"role": "user", "content": f"I own {word}."}]} for n in range(3)]
    (file := home.parent / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)), encoding="utf-8")
    memory.import_chats(file)
    return f"chat:{word}-2"


def seed(memory, word):
    return f"seed:{memory.save(chat(memory, word), 'all', 'one').name}"


def compacted(memory, word):
    return str(memory.compact(chat(memory, word)).transcript)


def learned(memory, word):
    chat(memory, word)
    memory.learning.run()
    return next((item.id for item in memory.learned.items() if word in item.text), f"chat:{word}")


WORK = [chat, fact, imported, seed, compacted, learned]


def work(trial, jobs):
    with Memory(home, upstream=upstream, embedder="none") as memory:
        for step, job in enumerate(jobs):
            word = "x" + "".join("bcdfghjklm"[int(digit)] for digit in f"{trial:03}{step}")
            os.write(1, json.dumps([job(memory, word), word]).encode() + b"\n")


def die_after(events):
    count = itertools.count()

    def hook(event, arguments):
        if event in TOUCHES_DISK and next(count) == events:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


work(0, WORK)  # Imports everything, so that each fork starts at once.
for trial in range(1, trials + 1):
    generator = random.Random(trial)
    if not (child := os.fork()):
        die_after(generator.randrange(120))
        work(trial, (generator.choice(WORK) for _ in itertools.count()))
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
