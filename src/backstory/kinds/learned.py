"""Learned items, and the memory folders imported from dsh or Codex."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from backstory.base.entry import Entry
from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import file_key, read_text, walk
from backstory.base.history import BACKGROUND
from backstory.base.home import Change, Home
from backstory.base.secrets import redact
from backstory.base.text import shorten, squeeze, terms
from backstory.kinds import findings
from backstory.kinds.findings import Finding, Link, Verdict
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import Kind
from backstory.kinds.learned_folder import LearnedFolder, stated
from backstory.kinds.learned_items import Item
from backstory.kinds.learned_pages import MEMORY

MAX_ITEM_CHARACTERS = 2000


class Learned(Kind):
    """A key is an item's, or the path of a file below `learned/`."""

    names = ("learned",)

    def __init__(self, home: Home, forgotten: Forgotten) -> None:
        super().__init__(home)
        self.folder = LearnedFolder(home, forgotten)
        self.imported = self.folder.path / "imported"
        self._forgotten = forgotten

    def folders(self) -> list[Path]:
        return [self.folder.path]

    def files(self) -> Iterator[str]:
        if (listing := self.folder.path / MEMORY).exists():
            yield str(listing)
        yield from walk(self.imported)

    def owns(self, path: Path) -> bool:
        """`MEMORY.md` stands for all the items: it changes whenever they do."""
        return path == self.folder.path / MEMORY or (path.is_relative_to(self.imported) and path.suffix == ".md")

    def entries(self, path: Path) -> list[Entry]:
        if path.is_relative_to(self.imported):
            return list(self._sections(path))
        return [
            Entry(item=item.id, text=item.text, title=item.text, date=item.day, space=file_key(item.space))
            for item in self.folder.view().items.values()
            if not item.superseded_by
        ]

    def _sections(self, path: Path) -> Iterator[Entry]:
        id, line = f"learned:{path.relative_to(self.folder.path).as_posix()}", 1
        title = path.relative_to(self.imported).as_posix()
        for section in re.split(r"(?m)^(?=#{1,6} )", read_text(path)):
            if section.strip():
                yield Entry(item=id, text=section, title=title, line=line, space="")
            line += section.count("\n")

    def resolve(self, key: str) -> str | None:
        if re.fullmatch(r"[0-9a-f-]+", key):
            return f"learned:{key}" if f"learned:{key}" in self.folder.view().items else None
        if not re.fullmatch(r"(?:imported|skills|rollout_summaries)(?:/[^./\\:\0][^/\\:\0]*)+", key):
            return None
        return f"learned:{key}" if os.path.isfile(self.folder.path / key) else None  # noqa: PTH113 (never raises)

    def read(self, key: str) -> str:
        if "/" in key:
            return read_text(self.folder.path / key)
        item = self.get(f"learned:{key}")
        lines = [item.text, "", *([f"No longer in force: see {item.superseded_by}."] if item.superseded_by else [])]
        for source in item.sources:
            origin = f"{source.id}: “{squeeze(source.quote)}”" if source.chat else source.title or "written by the user"
            lines.append(f"{source.date[:10]}, {origin}")
        steps = item.findings[-1].steps
        return "\n".join([*lines, *(["", steps] if steps and not item.confirmed else [])]) + "\n"

    def forget(self, key: str, change: Change) -> str:
        if "/" not in key:
            return self.reject(f"learned:{key}", change).text
        change.write(self.folder.path / key, None)
        return key

    def follow(self, paths: Collection[Path]) -> None:
        """These files have been written: bring what depends on them up to date."""
        self.folder.follow(paths)

    def items(self, space: str | None = None, superseded: bool = False) -> list[Item]:
        """Newest first. Without a space, of every space."""
        found = (item for item in self.folder.current().items.values() if space in (None, item.space))
        return sorted((i for i in found if superseded or not i.superseded_by), key=lambda i: i.age, reverse=True)

    def get(self, id: str) -> Item:
        if not (item := self.folder.view().items.get(id)):
            raise NotFound(f"No learned item has the id “{id}”. It may have been merged or removed meanwhile.")
        return item

    def add(self, found: Sequence[Finding]) -> None:
        """Findings are a log like the archive: a copy of it in the history for each chat would grow without bound."""
        if found:
            with self.folder.writing({finding.chat for finding in found}):
                self.home.append(self.folder.findings, findings.encode(found))

    def link(self, links: Sequence[Link]) -> None:
        """Merge and supersede, as one action that can be undone."""
        if links:
            with self.home.change(BACKGROUND, "Merge what was learned") as change:
                findings.extend(self.folder.merges, links, change)

    def confirm(self, id: str, change: Change) -> Item:
        """From now on it outranks what is learned later, and does not fade."""
        item = self.edit(id, self.get(id).text, change)
        change.describe(f"Confirm {item.text}")
        return item

    def edit(self, id: str, text: str, change: Change) -> Item:
        item, text = self.get(id), redact(squeeze(text))
        if not 0 < len(text) <= MAX_ITEM_CHARACTERS:
            raise BackstoryError(f"A learned item has between 1 and {MAX_ITEM_CHARACTERS:,} characters.")
        findings.extend(self.folder.decisions, [Verdict(id, text, findings.now())], change)
        if not (old := stated(item.findings[0])) <= set(terms(text)):
            self._forgotten.add(change, f"{id} as first learned", old, space=file_key(item.space))
        change.describe(f"Change {shorten(item.text, 80)} to {text}")
        return replace(item, text=text, confirmed=True)

    def reject(self, id: str, change: Change) -> Item:
        """It is not learned again."""
        self.folder.bury(item := self.get(id), change)
        change.describe(f"Forget {item.text}")
        return item

    def count_use(self, ids: Iterable[str]) -> None:
        if known := {id for id in ids if id.startswith("learned:") and id in self.folder.view().items}:
            self.folder.count_uses(known)
