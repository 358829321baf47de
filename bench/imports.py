"""Time and peak memory of importing a large made-up ChatGPT export, and of refusing files beyond the limits.

python bench/imports.py FOLDER [--megabytes 500] [--embed]

Each import runs in a process of its own, with its data capped at 2 GB. Needs Linux or macOS.
"""

import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import zstandard

MB = 2**20


def export(megabytes: int) -> Iterator[bytes]:
    """Chats of 20 messages, in which a fifth of the bytes is what was said and the rest is metadata."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def prose(sentences: int) -> str:
        return " ".join(
            " ".join(chance.choices(words, cum_weights=weights, k=14)).capitalize() + "." for _ in range(sentences)
        )

    size = number = 0
    while size < megabytes * MB:
        mapping = {}
        for i in range(20):
            message = {
                "author": {"role": ("user", "assistant")[i % 2]},
                "create_time": 1_700_000_000 + number * 1000 + i,
                "content": {"content_type": "text", "parts": [prose(14 if i % 2 else 2)]},
                "metadata": {"search_results": [{"url": chance.randbytes(30).hex(), "snippet": "x" * 200}] * 9},
            }
            mapping[str(i)] = {"message": message, "parent": str(i - 1)}
        chat = json.dumps({"id": f"c{number}", "title": prose(1), "mapping": mapping, "current_node": "19"}).encode()
        yield (b"," if number else b"[") + chat
        size, number = size + len(chat), number + 1
    yield b"]"


def write(path: Path, chunks: Iterator[bytes] | list[bytes]) -> Path:
    with path.open("wb") as file:
        if path.suffix == ".zip":
            with (
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open("conversations.json", "w", force_zip64=True) as member,
            ):
                member.writelines(chunks)
        elif path.suffix == ".zst":
            with zstandard.ZstdCompressor().stream_writer(file) as packer:
                for chunk in chunks:
                    packer.write(chunk)
        else:
            file.writelines(chunks)
    return path


def measure(path: Path, embed: bool) -> None:
    home = path.with_name("home")
    settings = {"BACKSTORY_HOME": str(home), "BACKSTORY_DISCOVER": "[]"} | (
        {} if embed else {"BACKSTORY_EMBEDDER": "none"}
    )
    start = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "backstory", "import", path.name],
        cwd=path.parent,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2048 * MB, 2048 * MB)),
    ) as process:
        output = process.stdout.read().decode()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / (MB if sys.platform == "darwin" else 1024)
    print(f"{time.monotonic() - start:6.1f} s {peak:5.0f} MB  {output.strip().splitlines()[0][:170]}", flush=True)
    shutil.rmtree(home)
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--embed", action="store_true", help="Also embed, which takes most of the time.")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    files = {
        "deep.json": [b"[" * MB] * 20,
        "long.json": [b'[{"mapping": "', *[b"x" * MB] * 300],
        "values.json": [b'[{"mapping": [', *[b"{}," * MB] * 40],
        "faults.jsonl": [b"{x\n" * MB] * 20,
        "bomb.zip": [b" " * MB] * 500,
        "bomb.jsonl.zst": [b" " * MB] * 2000,
        "export.zip": export(arguments.megabytes),
    }
    for name, chunks in files.items():
        measure(write(arguments.folder / name, chunks), arguments.embed)


if __name__ == "__main__":
    main()
