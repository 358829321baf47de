"""The folders of notes: which files they hold, what each is called, and that no name leads out of them."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

SUFFIXES = (".md", ".markdown", ".txt")
SKILL_FILES = ("SKILL.md", "skill.md")


class Shelved(NamedTuple):
    """A file in one of the folders. It need not exist."""

    path: Path
    key: str
    """Its path within its folder, after `<folder name>:` unless that is the first."""
    writable: bool
    skill: Path | None
    """The SKILL.md of the skill that it is, or is part of."""

    @property
    def is_skill(self) -> bool:
        return self.path == self.skill

    @property
    def is_indexed(self) -> bool:
        return self.is_skill if self.skill else self.path.name.lower().endswith(SUFFIXES)

    @property
    def id(self) -> str:
        if self.is_skill:
            return f"skill:{self.key.rpartition('/')[0]}"
        return f"{'skill' if self.skill else 'note'}:{self.key}"


class Shelves:
    def __init__(self, folders: Sequence[Path], private: Sequence[Path]) -> None:
        """`private` folders hold other kinds of memory, and are left out even if they lie in one of ours."""
        self.prefixes: dict[Path, str] = {}
        for folder in dict.fromkeys(map(_real, folders)):
            prefix = f"{printable(folder.name)}:" if self.prefixes else ""
            taken = prefix in self.prefixes.values()
            self.prefixes[folder] = f"{prefix[:-1]}-{len(self.prefixes) + 1}:" if taken else prefix
        self._private = set(map(_real, private))
        self._innermost_first = sorted(((_inside(top), key) for top, key in self.prefixes.items()), reverse=True)

    def prefix_of(self, path: str) -> str:
        """The folder that holds a path, and how the keys of its files start."""
        return next((f"{top}{prefix}" for top, prefix in self._innermost_first if path.startswith(top)), "")

    def at(self, path: Path) -> Shelved | None:
        """The innermost folder that holds a path decides. Hidden files and links are not ours."""
        parents = []
        for folder in path.parents:
            if folder in self._private or folder in self.prefixes:
                break
            parents.append(folder)
        else:
            return None
        parts = path.parts[len(folder.parts) :]
        if folder in self._private or any(part.startswith(".") for part in parts) or _real(path) != path:
            return None
        skill = next(filter(None, map(skill_file, reversed(parents))), None)
        if not skill and parents and path.name in SKILL_FILES:
            skill = path
        prefix = self.prefixes[folder]
        return Shelved(path, prefix + printable("/".join(parts)), not prefix, skill)

    def named(self, key: str) -> Iterator[Path]:
        """What a key may stand for, as people and models spell it, with links followed."""
        spellings = [key, unquote(key, errors="surrogateescape"), key.strip().replace("\\", "/").lstrip("/")]
        for spelling in dict.fromkeys(spellings):
            for folder, prefix in sorted(self.prefixes.items(), key=lambda pair: not _under(spelling, pair[1])):
                path = Path(os.path.normpath(folder / spelling.removeprefix(prefix)))
                if path.is_relative_to(folder) and (listed := _listed(folder, path.relative_to(folder).parts)):
                    yield _real(listed)

    def files(self) -> Iterator[str]:
        """Of a skill, only its SKILL.md. Strings, because a scan at every start must be quick."""
        apart = {str(folder) for folder in (*self.prefixes, *self._private)}
        for top in (str(folder) for folder in self.prefixes if folder not in self._private):
            for parent, folders, names in os.walk(top):
                if parent != top and (skill := next((name for name in SKILL_FILES if name in names), None)):
                    folders[:], names = [], [skill]
                here = _inside(parent)
                folders[:] = [name for name in folders if name[0] != "." and here + name not in apart]
                yield from (here + name for name in names if name[0] != "." and name.lower().endswith(SUFFIXES))


def skill_file(folder: Path) -> Path | None:
    found = [folder / name for name in SKILL_FILES if is_file(folder / name)]
    # Where letter case does not count, both are found, and only the listing tells the real name.
    return next((path for path in found if len(found) == 1 or path in folder.iterdir()), None)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises if the name is too long)


def printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8, percent-encoded."""
    return "".join(quote(os.fsencode(letter)) if "\ud800" <= letter <= "\udfff" else letter for letter in name)


def composed(name: str) -> str:
    """As it is typed, whichever way the file system spells its accents."""
    return unicodedata.normalize("NFC", name)


def _listed(path: Path, parts: Sequence[str]) -> Path | None:
    """Windows and macOS open a file under other spellings too, each of which would pass for another note."""
    for part in parts:
        try:
            names = os.listdir(path)  # noqa: PTH208 (making a Path of each name is slow in a large folder)
        except OSError:
            return None
        name = part if part in names else {composed(name): name for name in names}.get(composed(part))
        if not name:
            return None
        path /= name
    return path


def _inside(folder: Path | str) -> str:
    """How the paths in a folder start. The top of a drive ends with a separator already."""
    return str(folder).removesuffix(os.sep) + os.sep


def _under(key: str, prefix: str) -> bool:
    return bool(prefix) and key.startswith(prefix)


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:  # No file can have this name.
        return Path()
