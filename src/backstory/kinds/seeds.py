"""Saved exchanges ("seeds") in `<category>/<name>.json`, as the Persisting Memories plugins keep them."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec

from backstory.base.entry import Entry, mark
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import decode, read_text, stamp
from backstory.base.home import Change, Home
from backstory.base.text import caseless, squeeze
from backstory.kinds.kind import Kind
from backstory.kinds.seed_table import Row, SeedTable, read_shard

COMPACTIONS = "compactions"
"""The plugin's own folder, which is no category."""
COMPACTED = f"{COMPACTIONS}/TOC_Seeds"
MAX_NAME_BYTES = 200


class Seed(msgspec.Struct, frozen=True):
    date: str = ""
    """When it was saved."""
    root_input: str = ""
    """The message that began the topic."""
    direct_input: str = ""
    output: str = ""

    @property
    def marks(self) -> tuple[str, str]:
        return mark(self.direct_input), mark(self.output)

    @property
    def text(self) -> str:
        topic = f"Topic: {self.root_input}\n" if self.root_input.strip() not in ("", self.direct_input.strip()) else ""
        return f"{topic}User: {self.direct_input.strip()}\nAssistant: {self.output.strip()}"


def saved_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Seeds(Kind):
    """A key, called a name here, is `category/name.json`."""

    names = ("seed",)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.descriptions = SeedTable(home)

    @property
    def folder(self) -> Path:
        return self.home.memories

    def folders(self) -> list[Path]:
        return [self.folder]

    def files(self) -> Iterator[str]:
        folder = str(self.folder)
        yield from (folder + os.sep + name.replace("/", os.sep) for name in self.all())
        yield from (str(path) for path in self.descriptions.shards() if path.exists())

    def owns(self, path: Path) -> bool:
        if path.parent == self.folder:
            return path in self.descriptions.shards()
        return path.suffix.lower() == ".json" and path.parent.parent == self.folder and _is_category(path.parent.name)

    def entries(self, path: Path) -> list[Entry]:
        if path.parent == self.folder:
            read_shard(path)  # Only so that a corrupt one is named.
            return []
        name = f"{path.parent.name}/{path.name}"
        row = self.row(name)
        entry = partial(Entry, item=f"seed:{name}", title=name, tags=tuple(row.keywords), description=row.summary)
        summary = entry(text=row.summary, heading=f"{name[:-5]}: {', '.join(row.keywords)}", date=row.date)
        return [*(entry(text=seed.text, date=seed.date) for seed in self.load(name)), summary]

    def resolve(self, key: str) -> str | None:
        names = [] if "*" in key or "/" not in key else self._matching(key)
        return f"seed:{names[0]}" if len(names) == 1 else None

    def read(self, key: str) -> str:
        return "\n\n".join(f"[Saved {seed.date[:10]}]\n{seed.text}" for seed in self.load(key))

    def forget(self, key: str, change: Change) -> str:
        change.write(self.folder / key, None)
        self.descriptions.drop(key, change)
        return key

    def categories(self) -> list[str]:
        return sorted(
            (entry.name for entry in _scan(self.folder) if _is_category(entry.name) and entry.is_dir()), key=caseless
        )

    def all(self, category: str | None = None) -> list[str]:
        return [
            f"{folder}/{name}"
            for folder in (self.categories() if category is None else [category])
            for name in sorted(entry.name for entry in _scan(self.folder / folder))
            if name[-5:].lower() == ".json" and name[0] != "."
        ]

    def select(self, typed: str) -> list[str]:
        """The files that `cats/diet`, `cats/*.json` or `cats` stands for. A miss suggests what was meant."""
        if names := self._matching(typed):
            return names
        known = {caseless(name)[:-5]: name for name in self.all()}
        known |= {caseless(name): f"{name}/*.json" for name in self.categories()}
        near = [f"`{known[name]}`" for name in get_close_matches(caseless(_bare(typed)).removesuffix("/*"), known, n=3)]
        hint = f"Did you mean {' or '.join(near)}?" if near else "`/memories list` shows what is saved."
        raise NotFound(f"Nothing is saved as “{typed}”. {hint}")

    def _matching(self, typed: str) -> list[str]:
        """Only names that a listing gives are ever returned, so no path can lead out of the folder."""
        folder = typed.rpartition("/")[0]
        if folder in (*self.categories(), COMPACTED) and typed in self.all(folder):
            return [typed]
        category, _, stem = _bare(typed).replace("\\", "/").rpartition("/")
        folders = [*self.categories(), COMPACTED]
        if not category:
            category, stem = (stem, "*") if caseless(stem) in map(caseless, folders) else ("*", stem)
        folders = [
            name
            for name in folders
            if caseless(category) == caseless(name) or (category == "*" and (stem != "*" or name != COMPACTED))
        ]
        names = (name for folder in folders for name in self.all(folder))
        return [name for name in names if stem == "*" or caseless(name.rpartition("/")[2][:-5]) == caseless(stem)]

    def load(self, name: str) -> tuple[Seed, ...]:
        path = self.folder / name
        return _load(path, stamp(path))

    def row(self, name: str) -> Row:
        return self.descriptions.row(name, self.load(name))

    def table(self, part: str = "", start: int = 0, limit: int | None = None) -> tuple[list[Row], int]:
        """A page of the table of memories, and its whole length. `part` is a category, or letters such as `j-r`."""
        letters = re.fullmatch(r"([a-z])(?:\s*(?:-|–|to)\s*|)([a-z]?)", part.lower())
        if letters and not self._matching(f"{part}/*"):
            first, last = letters[1], letters[2] or letters[1]
            categories = (category for category in self.categories() if first <= _initial(category) <= last)
            names = [name for category in categories for name in self.all(category)]
        else:
            names = self.select(part) if part else self.all()
        return [self._row_or_problem(name) for name in names[start:][:limit]], len(names)

    def _row_or_problem(self, name: str) -> Row:
        try:
            return self.row(name)
        except (BackstoryError, OSError) as error:
            return Row(name, problem=str(error))

    def name_for(self, category: str, name: str) -> str:
        """A name that is legal on every system. One that differs from a saved one only in case is that one."""
        category, name = _legal(category, "category"), _legal(_bare(name), "name")
        if not _is_category(category) or category.lower().endswith((".md", ".json")):
            raise BackstoryError(f"“{category}” cannot be a category. Choose another.")
        category = next((known for known in self.categories() if caseless(known) == caseless(category)), category)
        file = f"{category}/{name}.json"
        return next((known for known in self.all(category) if caseless(known) == caseless(file)), file)

    def add(self, name: str, seeds: Sequence[Seed | dict[str, Any]], change: Change) -> int:
        """Append those that the file lacks, and give their number. `name` comes from `name_for`."""
        path = self.folder / name
        stored = seeds_in(decode(data), path) if (data := change.read(path)) else []
        known, count = {_seed(item, path).marks for item in stored}, len(stored)
        for item in msgspec.to_builtins(seeds):
            if (marks := _seed(item, path).marks) not in known:
                known.add(marks)
                stored.append(item)
        if len(stored) > count:
            change.write(path, msgspec.json.format(msgspec.json.encode(stored), indent=2))
        return len(stored) - count

    def move(self, old: str, new: str, change: Change) -> None:
        """Onto an existing name, it appends."""
        if old != new:
            self.add(new, seeds_in(read_text(self.folder / old), self.folder / old), change)
            self.forget(old, change)

    def tidy(self, names: Iterable[str]) -> None:
        """Remove the categories of deleted files, if they now hold nothing."""
        for category in {name.partition("/")[0] for name in names}.intersection(self.categories()):
            with contextlib.suppress(OSError):
                (self.folder / category).rmdir()


def _is_category(name: str) -> bool:
    return name.lower() != COMPACTIONS and not name.startswith(".")


def _initial(category: str) -> str:
    """As in the plugin, a category that starts with no Latin letter comes last."""
    return category[0].lower() if re.match("[a-zA-Z]", category) else "z"


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _bare(typed: str) -> str:
    """The plugin ignores all that follows `.json`, and lists of names to copy rely on that."""
    return re.split(r"(?i)\.json(?![\w.])", typed.strip(" \t`\"'").removeprefix("seed:"))[0].strip()


def _legal(typed: str, what: str) -> str:
    from pathvalidate import sanitize_filename

    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "", unicodedata.normalize("NFC", squeeze(typed))).strip(". ")
    name = name.encode(errors="ignore")[:MAX_NAME_BYTES].decode(errors="ignore")
    if not (legal := str(sanitize_filename(name, platform="universal")).strip(". ")):
        raise BackstoryError(f"“{typed}” cannot be a {what}: it has no character that a file name may hold.")
    return legal


def seeds_in(text: str, path: Path) -> list[Any]:
    """Older files hold one bare object."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BackstoryError(f"{path.parent.name}/{path.name} is corrupt and was left as it is: {error}.") from error
    return value if isinstance(value, list) else [value]


def _seed(item: Any, path: Path) -> Seed:
    if not isinstance(item, dict) or not {"direct_input", "output"} & {key.lower() for key in item}:
        raise BackstoryError(
            f"{path.parent.name}/{path.name} holds something that is no saved exchange, and was left as it is."
        )
    fields = {key.lower(): value for key, value in item.items()}
    return Seed(*(str(fields.get(name) or "") for name in Seed.__struct_fields__))


@lru_cache(maxsize=256)
def _load(path: Path, stamp: str) -> tuple[Seed, ...]:
    return tuple(_seed(item, path) for item in seeds_in(read_text(path), path))
