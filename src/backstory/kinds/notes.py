from pathlib import Path

from backstory.base.entry import Entry
from backstory.base.home import Change
from backstory.kinds.kind import Kind


class Notes(Kind):
    names = ("note", "skill")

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
