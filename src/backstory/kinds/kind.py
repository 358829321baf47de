"""What every kind of memory can do, and from where it is asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from backstory.base.entry import Entry, Update
from backstory.base.files import stamp, walk
from backstory.base.history import USER
from backstory.base.home import Change, Home

STORY = "story "
"""Starts the name of a space that a character or a story was given."""


class Place(NamedTuple):
    """Where a request comes from: a chat, if any, and a space. It decides what is seen and whose undo it is."""

    chat: str | None = None
    space: str = ""

    @property
    def actor(self) -> str:
        return f"chat:{self.chat}" if self.chat else USER


OUTSIDE = Place()
"""The default space, outside any chat."""


def space_name(typed: str) -> str:
    name = " ".join(typed.split()).casefold()
    return "" if name == "default" else name


class Kind(ABC):
    """Ids are `<kind>:<key>`. A key that is not one of this kind's gives None, never an error."""

    names: ClassVar[tuple[str, ...]]

    def __init__(self, home: Home) -> None:
        self.home = home

    @abstractmethod
    def folders(self) -> list[Path]:
        """Where its files are, for scanning and watching."""

    @abstractmethod
    def owns(self, path: Path) -> bool:
        """Whether this path, which may be gone, is one of the files to index."""

    @abstractmethod
    def entries(self, path: Path) -> list[Entry]:
        """Raises BackstoryError, naming the file, if it cannot be read."""

    @abstractmethod
    def resolve(self, key: str) -> str | None:
        """The full id of the item that a key names, also as a user would spell it."""

    @abstractmethod
    def read(self, key: str) -> str:
        """The text of an item that `resolve` has found."""

    @abstractmethod
    def forget(self, key: str, change: Change) -> str:
        """Remove an item that `resolve` has found, and give its title."""

    def entries_since(self, path: Path, bookmark: bytes) -> Update:
        """A kind whose files grow can read on from where it was."""
        return Update(self.entries(path))

    def stamp(self, path: str) -> str:
        """Changes whenever the file's entries may have; empty if there is no file."""
        return stamp(path)

    def governs(self, path: Path) -> bool:
        """Whether a change to this file changes which others are owned."""
        return False

    def files(self) -> Iterator[str]:
        """Candidates for `owns`, as strings, which a scan of many files can afford."""
        for folder in self.folders():
            yield from walk(folder)
