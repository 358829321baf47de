"""Imports other programs' chat folders as they change."""

from backstory.work.store import Store


class Follower:
    """Starts when it is made."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def close(self) -> None:
        pass
