"""The table of memories: keywords and a summary for each saved file."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from backstory.base.errors import BackstoryError
from backstory.base.files import decode, digest, read_bytes, read_text, stamp
from backstory.base.home import Change, Home
from backstory.base.text import sentences, shorten, terms, word_terms, words

if TYPE_CHECKING:
    from backstory.kinds.seeds import Seed

KEYWORDS = 7
_SHARDS = [f"TOM_{letters}.json" for letters in ("A-I", "J-R", "S-Z", "A-J", "K-Q", "R-Z")]
_FILLER = frozenset(terms("help please want need like get make use tell one sure try thanks"))


class Row(msgspec.Struct, frozen=True):
    name: str
    keywords: list[str] = []
    summary: str = ""
    seeds: int = 0
    date: str = ""
    problem: str = ""
    """Why the file cannot be read."""


class Written(msgspec.Struct):
    """What a model wrote about a file. It holds until the file changes."""

    of: str
    keywords: list[str] = []
    summary: str = ""
    condensed: dict[str, str] = {}
    """Summaries to inject, by a digest of the instruction."""
    described: bool = False


class SeedTable:
    def __init__(self, home: Home) -> None:
        self._home = home

    def row(self, name: str, seeds: Sequence["Seed"]) -> Row:
        """The model's description if there is one, else the plugin's, else one made by code."""
        keywords, summary = frequent_words(seeds), _summary(seeds)
        if (written := self.written(name, seeds)).summary:
            keywords, summary = written.keywords or keywords, written.summary
        elif entry := self._plugins_entry(name):
            theirs = [word.strip() for word in re.split(r"[,;\n]", str(entry.get("keywords") or "")) if word.strip()]
            if entry.get("fileSizeKB") == (self._home.memories / name).stat().st_size / 1024:
                keywords, summary = theirs or keywords, str(entry.get("summary") or summary)
            else:  # The file has changed since the plugin described it.
                keywords = list(dict.fromkeys([*theirs, *frequent_words(seeds[-1:])[:3]]))
                summary = f"{entry.get('summary') or ''} Latest: {_summary(seeds[-1:])}".strip()
        return Row(name, keywords, summary, len(seeds), max((seed.date for seed in seeds), default=""))

    def written(self, name: str, seeds: Sequence["Seed"]) -> Written:
        of, data = digest(msgspec.json.encode(seeds)), read_bytes(self._written_path(name))
        return written if data and (written := msgspec.json.decode(data, type=Written)).of == of else Written(of)

    def keep(self, name: str, written: Written) -> None:
        with self._home.change(None) as change:
            change.write(self._written_path(name), msgspec.json.encode(written))
        self._home.mark_stale([self._home.memories / name])

    def drop(self, name: str, change: Change) -> None:
        """So that neither we nor the plugin describe a later file by this one."""
        change.write(self._written_path(name), None)
        for path in self.shards():
            if name in _shard(path, stamp(path)):
                entries = msgspec.json.decode(decode(change.read(path) or b"[]"))
                kept = [entry for entry in entries if entry.get("fileName") != name]
                change.write(path, msgspec.json.format(msgspec.json.encode(kept), indent=4))

    def _written_path(self, name: str) -> Path:
        return self._home.state / "seeds" / f"{digest(name)}.json"

    def shards(self) -> list[Path]:
        folder = self._home.memories
        return [folder / name for name in _SHARDS]

    def _plugins_entry(self, name: str) -> dict[str, Any] | None:
        """The plugin sometimes files an entry in the wrong shard."""
        return next(filter(None, (_shard(path, stamp(path)).get(name) for path in self.shards())), None)


def read_shard(path: Path) -> dict[str, dict[str, Any]]:
    """One part of the plugin's table, by the names of the files that it describes."""
    try:
        return {entry["fileName"]: entry for entry in msgspec.json.decode(read_text(path), type=list[dict[str, Any]])}
    except (msgspec.DecodeError, RecursionError, KeyError, TypeError) as error:
        raise BackstoryError(f"{path} is not a table of memories ({error}), so it is not used.") from error


@lru_cache(maxsize=24)
def _shard(path: Path, stamp: str) -> dict[str, dict[str, Any]]:
    with contextlib.suppress(BackstoryError, OSError):  # Code can describe each file, and `status` names the fault.
        return read_shard(path)
    return {}


def frequent_words(seeds: Sequence["Seed"]) -> list[str]:
    """The most frequent words, with those of the user counting most."""
    counts, spellings = Counter[str](), dict[str, str]()
    for seed in seeds[-20:]:
        for text, weight in ((seed.direct_input, 3), (seed.root_input, 1), (seed.output, 1)):
            for word in words(text[:1000]):
                if len(word) > 2 and (found := word_terms(word)) and found[0] not in _FILLER and not word.isdigit():
                    counts[found[0]] += weight
                    spellings.setdefault(found[0], word.lower()[:24])
    return [spellings[term] for term, _ in counts.most_common(KEYWORDS)]


def _summary(seeds: Sequence["Seed"]) -> str:
    if len(seeds) == 1:
        gist = next((s for s in sentences(seeds[0].output[:600]) if len(s) > 25), seeds[0].output)
        return f"{shorten(seeds[0].direct_input, 110)} → {shorten(gist, 130)}"
    asked = list(dict.fromkeys(shorten(seed.direct_input, 80) for seed in seeds))
    return " · ".join(asked if len(asked) <= 3 else [asked[0], "…", *asked[-2:]])
