"""Times Backstory and basic-memory on the same Markdown files. docs/notes.md says how to run it."""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import anyio
import click
from huggingface_hub import hf_hub_download
from mcp import Client, StdioServerParameters

from backstory.base.embedder import embedder_for
from backstory.base.settings import Settings

MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt"]
WEIGHTS = {"int8": "onnx/model_quantized.onnx", "float32": "onnx/model.onnx"}
SIZES = range(200, 20_000)
"""Bytes. Smaller files are stubs, and larger ones are mostly change logs."""
QUERIES = [
    "parse command line arguments",
    "how do I watch a folder for changes",
    "source map support",
    "escape html entities",
    "deep merge two objects",
    "convert a stream to a promise",
    "minify css",
    "terminal colors",
    "compare semantic versions",
    "retry a failed request",
]


@dataclass
class System:
    variables: dict[str, str]
    program: str
    index: list[str]
    restart: list[str]
    """Starts, and compares every file with the index."""
    search: list[str]
    tool: str

    def seconds(self, arguments: list[str]) -> float:
        start = time.perf_counter()
        result = subprocess.run([self.program, *arguments], env=os.environ | self.variables, capture_output=True)
        if result.returncode:
            raise click.ClickException(result.stderr.decode(errors="replace") + result.stdout.decode(errors="replace"))
        if b"Embeddings skipped" in result.stdout:
            raise click.ClickException("basic-memory has no embeddings: its Python's sqlite3 must load extensions.")
        return time.perf_counter() - start

    async def served(self, settle: float) -> dict[str, float]:
        server = StdioServerParameters(command=self.program, args=["mcp"], env=os.environ | self.variables)
        start = time.perf_counter()
        async with Client(server, mode="legacy") as client:
            await client.call_tool(self.tool, {"query": "install"})
            first = time.perf_counter() - start
            await anyio.sleep(settle)  # Work that a server does at start must not count against its searches.
            times, answered = [], 0
            for query in QUERIES * 3:
                start = time.perf_counter()
                result = await client.call_tool(self.tool, {"query": query})
                times.append(time.perf_counter() - start)
                answered += not result.is_error and not result.content[0].text.startswith(("Nothing", "No results"))
        return {"mcp_start_to_answer": first, "mcp_search": statistics.median(times), "answered": answered / len(times)}

    def measure(self) -> dict[str, float]:
        figures = {"first_index": self.seconds(self.index)}
        figures["restart"] = statistics.median(self.seconds(self.restart) for _ in range(3))
        figures["cli_search"] = statistics.median(self.seconds([*self.search, query]) for query in QUERIES[:3])
        return figures | anyio.run(self.served, figures["restart"])


def corpus(sources: tuple[Path, ...], count: int) -> list[tuple[str, bytes]]:
    """Distinct files in the order of their hashes, so that the same sources always give the same ones."""
    files = {}
    for path in sorted(path for source in sources for path in source.rglob("*.md")):
        if path.is_file() and path.stat().st_size in SIZES and "licen" not in path.name.lower():
            files.setdefault(hashlib.sha256(data := path.read_bytes()).hexdigest(), (path, data))
    if len(files) < count:
        raise click.ClickException(f"The sources hold only {len(files)} suitable files.")
    return [
        (f"{key[0]}/{key[1:8]}/{path.name.lstrip('.')}", data) for key, (path, data) in sorted(files.items())[:count]
    ]


def lay_out(files: list[tuple[str, bytes]], folder: Path) -> Path:
    """Each system gets its own copy, because basic-memory writes to the files."""
    for name, data in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def backstory(folder: Path, files: list[tuple[str, bytes]]) -> System:
    embedder_for(Settings(embedder=MODEL)).fetch()
    lay_out(files, folder / "notes")
    variables = {"BACKSTORY_HOME": str(folder), "BACKSTORY_DISCOVER": "[]", "BACKSTORY_EMBEDDER": MODEL}
    program = shutil.which("backstory", path=Path(sys.executable).parent)
    # There is no verb that only catches up: a search does it first.
    return System(variables, program, ["reindex"], ["search", "install"], ["search"], "recall")


def basic_memory(folder: Path, files: list[tuple[str, bytes]], program: Path, weights: str) -> System:
    entry, revision = folder / "models/models--Qdrant--all-MiniLM-L6-v2-onnx", "0" * 40
    for name in ("refs", f"snapshots/{revision}"):
        (entry / name).mkdir(parents=True)
    (entry / "refs/main").write_bytes(revision.encode())
    for source, name in [(WEIGHTS[weights], "model.onnx"), *zip(MODEL_FILES, MODEL_FILES, strict=True)]:
        shutil.copy(hf_hub_download(MODEL, source), entry / "snapshots" / revision / name)
    variables = {
        "HOME": str(folder),
        "HF_HUB_OFFLINE": "1",
        "BASIC_MEMORY_HOME": str(lay_out(files, folder / "notes")),
        "BASIC_MEMORY_NO_PROMOS": "1",
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "BASIC_MEMORY_SEMANTIC_EMBEDDING_MODEL": "sentence-transformers/all-MiniLM-L6-v2",
        "BASIC_MEMORY_SEMANTIC_EMBEDDING_CACHE_DIR": str(folder / "models"),
    }
    return System(variables, str(program), ["reindex"], ["reindex"], ["tool", "search-notes"], "search_notes")


@click.command(help=__doc__)
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--files", "count", default=2000, show_default=True)
@click.option(
    "--peer", type=click.Path(exists=True, path_type=Path), help="basic-memory's `bm`. Else only ours is timed."
)
@click.option(
    "--peer-weights", type=click.Choice(WEIGHTS), default="float32", help="Its own default, or our int8 file."
)
def main(sources: tuple[Path, ...], count: int, peer: Path | None, peer_weights: str) -> None:
    files = corpus(sources, count)
    report = {"files": count, "bytes": sum(len(data) for _, data in files)}
    with tempfile.TemporaryDirectory() as scratch:
        ours = report["backstory"] = backstory(Path(scratch, "ours"), files).measure()
        if peer:
            theirs = basic_memory(Path(scratch, "theirs"), files, peer.absolute(), peer_weights).measure()
            report[f"basic-memory ({peer_weights})"] = theirs
            report["times_as_fast"] = {name: round(theirs[name] / ours[name], 1) for name in ours if name != "answered"}
    click.echo(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
