"""Hearing of changes in folders."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from backstory.base.files import inode


def changes(folders: Sequence[Path], stop: threading.Event, seconds: float) -> Iterator[list[Path]]:
    """The paths that have changed, if any, about every so many seconds.

    Ends when one of the folders is moved or deleted, since a new one in its place would not be heard.
    """
    import watchfiles

    inodes, milliseconds = list(map(inode, folders)), int(seconds * 1000)
    for events in watchfiles.watch(
        *folders,
        watch_filter=None,
        step=milliseconds // 5,
        debounce=milliseconds // 2,
        rust_timeout=milliseconds,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    ):
        deleted = {Path(path) for change, path in events if change == watchfiles.Change.deleted}
        if not deleted.isdisjoint(folders) or list(map(inode, folders)) != inodes:
            return
        yield [Path(path) for _, path in events]
