from collections.abc import Collection
from pathlib import Path

from backstory.base.entry import Entry
from backstory.base.home import Change, Home
from backstory.kinds.forgotten import Forgotten
from backstory.kinds.kind import Kind
from backstory.kinds.learned_items import Item


class Learned(Kind):
    names = ("learned",)

    def __init__(self, home: Home, forgotten: Forgotten) -> None:
        super().__init__(home)

    def folders(self) -> list[Path]:
        return []

    def owns(self, path: Path) -> bool:
        return False

    def entries(self, path: Path) -> list[Entry]:
        return []

    def resolve(self, key: str) -> str | None:
        return None

    def read(self, key: str) -> str:
        raise NotImplementedError

    def forget(self, key: str, change: Change) -> str:
        raise NotImplementedError

    def items(self, space: str | None = None, superseded: bool = False) -> list[Item]:
        """Newest first. Without a space, of every space."""
        return []

    def confirm(self, id: str, change: Change) -> Item:
        raise NotImplementedError

    def edit(self, id: str, text: str, change: Change) -> Item:
        raise NotImplementedError

    def reject(self, id: str, change: Change) -> Item:
        raise NotImplementedError

    def follow(self, paths: Collection[Path]) -> None:
        """These files have been written: bring what depends on them up to date."""
