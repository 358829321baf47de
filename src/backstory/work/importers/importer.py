"""`import`: finds what a file, a folder or an archive holds, and brings it in."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.files import read_text
from backstory.base.history import USER, Action
from backstory.kinds.shelves import skill_file
from backstory.work.importers import formats, reading, report
from backstory.work.importers.intake import Intake, legible
from backstory.work.importers.report import Imported
from backstory.work.store import Store

Progress = Callable[[int], object]
MANY_MESSAGES = 2000
_READ = (*formats.JSON_SUFFIXES, *formats.TEXT_SUFFIXES, ".zip")
_WHOLE = ("/backstory.json", "/state/version", "/skill.md")
"""In an archive, these mark a folder of which every file may be needed."""
_PROGRAM_HOMES = {
    ".lmstudio": ("conversations", "memories"),
    "lm-studio": ("conversations", "memories"),
    ".codex": ("sessions", "archived_sessions", "memories"),
    ".dsh": ("sessions", "memories"),
    ".claude": ("projects",),
}
"""The rest of these folders is models, code and keys."""
_NO_CHATS = {"__MACOSX", "node_modules", "tool-results"}


def import_path(store: Store, path: Path, progress: Progress, on_chat: Progress = lambda count: None) -> Imported:
    """`on_chat` counts chats as they are read; `progress` then counts passages as they are indexed."""
    if not path.exists():
        raise NotFound(f"There is no file or folder {path}.")
    result, path = Imported(source=legible(path)), path.resolve()
    action = Action.new(USER, f"Import {legible(path.name)}")
    intake = Intake(store, action, result, on_chat, names={path: result.source})
    if path == store.home.root:
        raise BackstoryError(f"{path} is this store itself.")
    try:
        _Search(intake).take(path)
        intake.flush()
        result.state = "done"
    except BaseException:
        result.state = "interrupted"
        raise
    finally:
        with contextlib.suppress(OSError):
            report.save(store.home, "import", result)
    if result.skipped and not (result.chats or result.unchanged or result.left_out or result.others or intake.known):
        causes = "\n".join(map(str, result.skipped[: report.SHOWN]))
        raise BackstoryError(f"Nothing was imported. {causes}")
    if result.messages > MANY_MESSAGES:
        store.library.run(lambda index: index.database.compact_postings())
    store.catch_up(progress)
    return result


def listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the folders in it that may hold chats or memories."""
    with os.scandir(folder) as scan:
        entries = sorted((entry for entry in scan if entry.name[0] != "."), key=lambda entry: entry.name)
    inner = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in _NO_CHATS]
    if wanted := [path for path in inner if path.name in _PROGRAM_HOMES.get(folder.name.lower(), ())]:
        return [], wanted
    return [Path(entry) for entry in entries if entry.is_file()], inner


def files_below(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        files, inner = listing(folder)
        yield from chain(files, *map(files_below, inner))


class _Search:
    def __init__(self, intake: Intake, depth: int = 0, packed: int = 0) -> None:
        """Inside an archive: how deep, and the size of the outermost one."""
        self._intake, self._depth, self._packed = intake, depth, packed

    def take(self, path: Path) -> None:
        if path.is_dir():
            self._intake.report.files += sum(1 for _ in files_below(path))
            self._folder(path)
        else:
            self._intake.report.files += 1
            with self._intake.reading(path):
                self._file(path)

    def _folder(self, folder: Path) -> None:
        intake = self._intake
        if folder == intake.store.home.root:
            return
        with intake.reading(folder, counts=False):
            files, inner = listing(folder)
            if self._as_a_whole(folder, [path.name for path in files]):
                intake.known = True
                return
            for path in files:
                with intake.reading(path):
                    if path.name.lower().endswith(_READ):
                        self._file(path)
                    else:
                        intake.report.ignored.append(intake.name(path))
            for path in inner:
                self._folder(path)

    def _as_a_whole(self, folder: Path, names: list[str]) -> bool:
        """Takes a folder whose files mean something only together."""
        from backstory.work.importers import merging, restoring

        intake, store = self._intake, self._intake.store
        if restoring.is_store(folder):
            restoring.restore(intake, folder)
        elif {"memory_summary.md", "raw_memories.md"} & set(names) or (folder / "rollout_summaries").is_dir():
            assert intake.action
            intake.report.count("learned file", store.learning.import_folder(folder, intake.action))
        elif any(map(merging.is_memories_file, names)):
            merging.memories(intake, folder)
        elif _holds_notes(folder, names):
            merging.notes(intake, folder)
        else:
            return False
        return True

    def _file(self, path: Path) -> None:
        if path.suffix.lower() in (".zip", ".dms"):  # Some browsers save Claude's export as .dms.
            self._archive(path)
            return
        try:
            self._intake.take_chats(path)
        except formats.Unknown:
            if not self._other_file(path):
                raise
            self._intake.known = True

    def _other_file(self, path: Path) -> bool:
        from backstory.work.compaction import exports
        from backstory.work.importers import merging

        intake, name = self._intake, path.name.lower()
        if name.endswith(exports.SEED_SUFFIX):
            intake.report.count("compaction file", merging.copy(intake, path, exports.folder(intake.store.home) / name))
        elif merging.is_memories_file(name):
            merging.memories_file(intake, path, Path(path.name))
        elif name.endswith(formats.TEXT_SUFFIXES) and _has_front_matter(path) and path in intake.names:
            merging.note(intake, path, Path(path.name))
        elif name.endswith(".json") and formats.holds_seeds(path):
            merging.seeds(intake, path)
        else:
            return False
        return True

    def _archive(self, path: Path) -> None:
        intake = self._intake
        if self._depth >= reading.MAX_ARCHIVE_DEPTH:
            raise BackstoryError(f"archives are nested more deeply than the limit of {reading.MAX_ARCHIVE_DEPTH}")
        # Each level may expand, so an inner archive is held to its share of the outermost one.
        packed = min(path.stat().st_size, self._packed or path.stat().st_size)
        with _scratch(intake.store.home.root / "index" / f"unpacked-{self._depth}") as scratch:
            (folder := scratch / (path.stem.strip(". ") or "archive")).mkdir()
            intake.names[folder] = intake.name(path)
            for name, cause in reading.unzip(path, folder, _needed, packed).items():
                if cause:
                    intake.skip(folder / name, cause)
                else:
                    intake.report.ignored.append(intake.name(folder / name))
            _Search(intake, self._depth + 1, packed).take(folder)


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """In the home, which is private and on a real disk. What a killed import left there is cleared first."""
    from filelock import FileLock

    with FileLock(folder.with_suffix(".lock")):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _needed(names: list[str]) -> list[str]:
    whole = any(f"/{name.lower()}".endswith(_WHOLE) for name in names)
    return [name for name in names if whole or name.lower().endswith(_READ)]


def _has_front_matter(path: Path) -> bool:
    return read_text(path).lstrip().startswith("---")


def _holds_notes(folder: Path, names: list[str]) -> bool:
    """Playbook's folder, a skill, or a folder like Playbook's: notes with front matter, and only skills below it."""
    if folder.name.lower() == "playbook" or "skill.md" in map(str.lower, names):
        return True
    texts = [folder / name for name in names if name.lower().endswith(formats.TEXT_SUFFIXES)]
    return (
        not any(name.lower().endswith((*formats.JSON_SUFFIXES, ".zip")) for name in names)
        and all(map(skill_file, listing(folder)[1]))
        and any(map(_has_front_matter, texts))
    )
