"""How long the page's views take on a large store of made-up chats: `python bench/page.py [MESSAGES] [CHAT_LENGTH]`."""

import json
import random
import statistics
import sys
import tempfile
import time
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

import httpx2 as httpx

from backstory import Memory
from backstory.doors.http.server import Server

SYLLABLES = [first + second for first in "bdfgklmnprstv" for second in "aeiou"]


def write_chats(file: Path, messages: int, length: int) -> list[str]:
    """Gives the words, the commonest first."""
    chance = random.Random(1)
    words = ["".join(chance.choices(SYLLABLES, k=3)) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    with file.open("w", encoding="utf-8") as out:
        for number in range(messages // length):
            texts = (" ".join(chance.choices(words, cum_weights=weights, k=30)) + "." for _ in range(length))
            said = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
            created = (datetime(2024, 1, 1) + timedelta(minutes=chance.randrange(10**6))).isoformat()
            print(json.dumps({"id": f"c{number}", "created": created, "messages": said}), file=out)
    return words


def main(messages: int = 100_000, length: int = 20) -> None:
    settings = {"embedder": "none", "discover": [], "learn": False, "port": 0}
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "home"), **settings) as memory:
        words = write_chats(file := Path(folder, "chats.jsonl"), messages, length)
        memory.import_chats(file)
        views = {
            "overview": "/",
            "chats, first page": "/chats",
            "chats, last page": "/chats?page=999999",
            "one chat": "/item?id=chat:c0",
            "search, commonest word": f"/?q={words[0]}",
            "search, page 10": f"/?q={words[0]}&page=10",
            "search, half a word": f"/?q={words[50]}+{words[900][:3]}",
            "history": "/history",
            "status": "/status",
        }
        with Server(memory).in_background() as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            client.get("/chats")
            memory.library.settle(60)
            print(f"{messages:,} messages in {messages // length:,} chats; milliseconds, median and slowest of 7")
            for name, path in views.items():
                times = []
                for _ in range(7):
                    start = time.perf_counter()
                    client.get(path).raise_for_status()
                    times.append((time.perf_counter() - start) * 1000)
                print(f"{name:24}{statistics.median(times):6.0f}{max(times):6.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
