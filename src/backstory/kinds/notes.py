"""Notes and skills: Markdown and text files in the folders of `note_dirs`."""

import itertools
import os
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from backstory.base.entry import Entry
from backstory.base.errors import BackstoryError, NotFound, explain
from backstory.base.files import digest, read_bytes, read_text, stamp, walk
from backstory.base.home import Change, Home
from backstory.base.text import caseless, shorten
from backstory.kinds import drafts, frontmatter
from backstory.kinds.frontmatter import Fields, Value
from backstory.kinds.kind import Kind
from backstory.kinds.markdown import Section, sections
from backstory.kinds.shelves import SKILL_FILES, Shelved, Shelves, composed, is_file, printable, skill_file

MAX_NOTE_BYTES = 8 * 2**20
MAX_TAGS = 30
_DATES = ("date", "updated", "created")


class Note(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    title: str
    tags: tuple[str, ...]
    description: str
    date: str
    path: str
    writable: bool


class Opened(NamedTuple):
    text: str
    version: str
    """For `save`."""


class Written(NamedTuple):
    id: str
    replaced: bool

    def __str__(self) -> str:
        return f"{'Replaced' if self.replaced else 'Saved'} {self.id}"


class Notes(Kind):
    """A note's key is its path. A skill's is its folder, and `<folder>/<path>` names one of its companion files."""

    names = ("note", "skill")

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._shelved: tuple[object, Shelves] | None = None

    @property
    def shelves(self) -> Shelves:
        settings, folder = self.home.settings, self.home.folder
        if not self._shelved or self._shelved[0] is not settings:
            private = [self.home.root, folder(settings.memories_dir), folder(settings.compact_dir)]
            self._shelved = settings, Shelves([*map(folder, settings.note_dirs)], private)
        return self._shelved[1]

    def folders(self) -> list[Path]:
        return list(self.shelves.prefixes)

    def files(self) -> Iterator[str]:
        return self.shelves.files()

    def owns(self, path: Path) -> bool:
        return bool((file := self.shelves.at(path)) and file.is_indexed)

    def governs(self, path: Path) -> bool:
        return path.name in SKILL_FILES

    def stamp(self, path: str) -> str:
        """Ids depend on the folders, so another choice of them counts as a change."""
        return (current := stamp(path)) and f"{current}:{self.shelves.prefix_of(path)}"

    def entries(self, path: Path) -> list[Entry]:
        if not (file := self.shelves.at(path)) or not is_file(path):
            return []
        fields, body = frontmatter.split(text := _text(path))
        note = _describe(file, fields)
        parts = list(sections(body, text.count("\n", 0, len(text) - len(body)) + 1))
        others = fields.without("title", "name", "description", "tags", "metadata", *_DATES)
        if (about := f"{note.description}\n{others}".strip()) or not parts:
            parts.insert(0, Section(1, (), about or note.title))
        stem = "" if file.is_skill or path.stem == drafts.slug(note.title) else printable(path.stem)
        return [_entry(note, parts[0], stem), *(_entry(note, part) for part in parts[1:])]

    def resolve(self, key: str) -> str | None:
        return file.id if (file := self._find(key)) else None

    def _find(self, key: str) -> Shelved | None:
        return self._named(key) or self._titled(key)

    def _named(self, key: str) -> Shelved | None:
        shelves = self.shelves
        for name in (key, f"{key}.md", f"{key}.txt"):
            for path in shelves.named(name):
                file = shelves.at(skill_file(path) or path)
                if file and (file.is_indexed or file.skill) and is_file(file.path):
                    return file
        return None

    def _file(self, key: str) -> Shelved:
        """Takes an id too. Titles come last, because looking for one reads the whole folder."""
        bare = re.sub(r"^(?:note|skill):", "", key)
        if file := self._named(key) or self._named(bare) or self._titled(key) or self._titled(bare):
            return file
        raise NotFound(f"No note or skill has the id “{key}”. A search gives ids.")

    def _titled(self, title: str) -> Shelved | None:
        """Only where we write notes: a `README` in some subfolder is not the one that is meant."""
        wanted = composed(title.strip())
        paths = sorted(path for folder in self.folders()[:1] for path in folder.glob("*"))
        files = (file for file in map(self.shelves.at, paths) if file and file.is_indexed and is_file(file.path))
        return next((file for file in files if composed(_summary(file).title) == wanted), None)

    def read(self, key: str) -> str:
        return _text(self._file(key).path)

    def open(self, id: str) -> Opened:
        return Opened(text := self.read(id), digest(text))

    def get(self, id: str) -> Note:
        """For a companion file, its skill."""
        file = self._file(id)
        skill = self.shelves.at(file.skill) if file.skill else None
        return _summary(skill or file)

    def all(self) -> list[Note]:
        """Every note and skill, in the order of their ids."""
        files = (self.shelves.at(Path(path)) for path in self.files())
        return sorted((_summary(file) for file in files if file and is_file(file.path)), key=lambda note: note.id)

    def companions(self, id: str) -> list[str]:
        """The ids of a skill's other files."""
        skill = self._file(id)
        return [file.id for file in self._parts(skill) if file != skill]

    def _parts(self, file: Shelved) -> list[Shelved]:
        paths = sorted(map(Path, walk(file.path.parent))) if file.is_skill else [file.path]
        return [part for part in map(self.shelves.at, paths) if part and is_file(part.path)]

    def forget(self, key: str, change: Change) -> str:
        """A skill goes with its companion files."""
        file = self._file(key)
        for part in self._parts(file):
            change.write(_writable(part), None)
        return _summary(file).title if file.is_indexed else file.key

    def write_note(
        self, title: str, body: str, change: Change, tags: Value | None = None, description: str = ""
    ) -> Written:
        """Takes the place of the note with that title, and of no other."""
        if not 0 < len(title := title.strip()) <= drafts.MAX_TITLE:
            raise BackstoryError(f"A note's title has between 1 and {drafts.MAX_TITLE} characters.")
        if not (file := self._titled(title)):
            folder, slug = self.first_folder(), drafts.slug(title)
            taken = {caseless(path.name) for path in folder.glob("*")}
            names = itertools.chain([f"{slug}.md"], (f"{slug}-{number}.md" for number in itertools.count(2)))
            file = self._new(folder / next(name for name in names if name not in taken))
        return _write(file, drafts.note(_old(file), title, body, tags, description), change)

    def write_skill(self, name: str, description: str, body: str, change: Change, tags: Value | None = None) -> Written:
        name = drafts.skill_name(name)
        folder = self.first_folder() / name
        for other in folder.parent.glob("*"):
            if other.name.lower() == name and other.name != name:  # On Windows and macOS they are one folder.
                raise BackstoryError(f"“{other.name}” exists already. Edit that, or give the skill another name.")
        if not (path := skill_file(folder)) and (is_file(folder) or any(walk(folder))):
            raise BackstoryError(f"“{name}” is the name of a folder of notes. Give the skill another name.")
        file = self._new(path or folder / SKILL_FILES[0])
        return _write(file, drafts.skill(_old(file), name, body, tags, description), change)

    def write_companion(self, name: str, relative: str, body: str, change: Change) -> Written:
        from pathvalidate import is_valid_filename

        named = (self._find(key) for key in (name.removeprefix("skill:"), drafts.slug(name)))
        if not (skill := next((file for file in named if file and file.is_skill), None)):
            raise NotFound(f"There is no skill “{name}”. Save it first, with a name and a description.")
        parts = relative.strip().replace("\\", "/").removeprefix("./").split("/")
        if not all(is_valid_filename(part) and not part.startswith(".") for part in parts):
            raise BackstoryError(f"“{relative}” is not a path inside the skill, such as references/api.md.")
        if "/".join(parts).lower() == "skill.md":
            return self.write_skill(name, "", body, change)
        return _write(self._new(skill.path.parent.joinpath(*parts)), body, change)

    def rewrite(self, id: str, old: str, new: str, change: Change) -> Written:
        file = self._file(id)
        return _revise(file, drafts.replaced_once(_text(file.path), old, new), change)

    def save(self, id: str, text: str, version: str, change: Change) -> Written:
        """Replace all that `open` gave, unless someone has changed the file since."""
        file = self._file(id)
        if digest(current := _text(file.path)) != version:
            raise BackstoryError(f"{file.key} has changed since you opened it. Open it again.")
        text = drafts.plain(text)
        return Written(file.id, True) if text == current else _revise(file, text, change)

    def first_folder(self) -> Path:
        """The one that is written to."""
        if not (folders := self.folders()):
            raise BackstoryError("There is no folder to write to: the setting `note_dirs` is empty.")
        return folders[0]

    def _new(self, path: Path) -> Shelved:
        if file := self.shelves.at(path):
            return file
        raise BackstoryError(f"{path} is behind a link, or among other kinds of memory, so no note is written there.")


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_NOTE_BYTES:
        raise BackstoryError(f"{path} is larger than the limit of {MAX_NOTE_BYTES // 2**20} MB for a note.")
    return read_text(path)


def _old(file: Shelved) -> str:
    return _text(file.path) if is_file(file.path) else ""


def _writable(file: Shelved) -> Path:
    if not file.writable:
        raise BackstoryError(f"{file.id} is in a read-only folder. Save your own version as a new note or skill.")
    return file.path


def _revise(file: Shelved, text: str, change: Change) -> Written:
    _writable(file)
    if file.is_indexed:
        text = drafts.revised(text, file.path.parent.name if file.is_skill else None)
    return _write(file, text, change, "Edit")


def _write(file: Shelved, text: str, change: Change, verb: str = "Save") -> Written:
    if len(text.encode(errors="replace")) > MAX_NOTE_BYTES:
        raise BackstoryError(f"A note may have {MAX_NOTE_BYTES // 2**20} MB. Split it into several.")
    before = read_bytes(path := _writable(file))
    change.write(path, drafts.plain(text).replace("\n", "\r\n") if b"\r\n" in (before or b"") else text)
    change.describe(f"{verb} {file.id}")
    return Written(file.id, before is not None)


def _entry(note: Note, section: Section, file_name: str = "") -> Entry:
    names = dict.fromkeys([note.title, *section.above[-2:], *note.tags, file_name])
    return Entry(
        item=note.id,
        text=section.text,
        heading=shorten(" ".join(names), 400),
        title=note.title,
        tags=note.tags,
        description=shorten(note.description, drafts.MAX_DESCRIPTION),
        date=note.date,
        line=section.line,
    )


def _summary(file: Shelved) -> Note:
    return _cached_summary(file, stamp(file.path))


@lru_cache(maxsize=20_000)
def _cached_summary(file: Shelved, stamp: str) -> Note:
    try:
        return _describe(file, frontmatter.split(_text(file.path))[0])
    except (BackstoryError, OSError) as error:
        return msgspec.structs.replace(_describe(file, Fields()), description=explain(error))


def _describe(file: Shelved, fields: Fields) -> Note:
    metadata, path = fields.inner("metadata"), file.path
    stated = (source.date(name) for name in _DATES for source in (fields, metadata))
    title = fields.text("name" if file.is_skill else "title")[: drafts.MAX_TITLE]
    return Note(
        id=file.id,
        kind="skill" if file.is_skill else "note",
        title=title or printable(path.parent.name if file.is_skill else path.stem),
        tags=tuple(fields.names("tags") or metadata.names("tags"))[:MAX_TAGS],
        description=fields.text("description"),
        date=next(filter(None, stated), "") or date.fromtimestamp(path.stat().st_mtime).isoformat(),
        path=printable(os.fspath(path)),
        writable=file.writable,
    )
