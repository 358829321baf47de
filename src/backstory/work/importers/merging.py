"""Adds another folder's facts, saved exchanges, notes and skills to ours. Nothing of ours is replaced."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import msgspec

from backstory.base.errors import BackstoryError
from backstory.base.files import MAX_FILE_BYTES, decode, digest, read_bytes, read_text, walk
from backstory.kinds.facts import facts_in
from backstory.kinds.forgotten import file_id
from backstory.kinds.kind import Place
from backstory.kinds.seed_table import read_shard
from backstory.kinds.seeds import COMPACTED, COMPACTIONS, seeds_in
from backstory.kinds.shelves import skill_file
from backstory.work.importers.intake import Intake

_FACTS = re.compile(r"global\.md|\d{10,}(?:_.*)?\.md", re.IGNORECASE)
_TABLE = re.compile(r"TOM_[A-Z]-[A-Z]\.json", re.IGNORECASE)


def is_memories_file(name: str) -> bool:
    """One that only the memory plugins' folder holds."""
    return bool(_FACTS.fullmatch(name) or _TABLE.fullmatch(name))


def memories(intake: Intake, folder: Path) -> None:
    """A folder laid out like `~/.lmstudio/memories`."""
    for path in map(Path, sorted(walk(folder))):
        with intake.reading(path):
            memories_file(intake, path, path.relative_to(folder))


def memories_file(intake: Intake, path: Path, name: Path) -> None:
    ours, suffix, depth = intake.store.facts.folder, path.suffix.lower(), len(name.parts)
    if depth == 1 and suffix == ".md":
        _facts(intake, path)
    elif depth == 1 and _TABLE.fullmatch(path.name):
        _table(intake, path, ours / name)
    elif name.parent.as_posix() == COMPACTED:
        seeds(intake, path, name.as_posix())
    elif name.parts[0] == COMPACTIONS:
        if not (ours / name).exists():
            copy(intake, path, ours / name)
    elif depth == 2 and suffix == ".json":
        seeds(intake, path)
    else:
        raise BackstoryError("neither facts nor saved exchanges")


def _facts(intake: Intake, path: Path) -> None:
    """Where labels clash, ours stays in force: theirs is put above it, where it counts as overridden."""
    facts, forgotten = intake.store.facts, intake.store.forgotten
    if not (theirs := facts_in(path)):
        return
    scope, owner = theirs[0].scope, theirs[0].owner
    # An older line with the label of a forgotten one would come into force.
    gone = {key for key, fact in {fact.key: fact for fact in theirs}.items() if fact.id in forgotten}
    with intake.change() as change:
        seen = facts.visible(Place(unquote(owner), unquote(owner)))
        files = (Path(fact.file) for fact in seen if (fact.scope, fact.owner) == (scope, owner))
        target = next(files, facts.folder / (path.name if owner else "global.md"))
        known = {fact.id for fact in (*seen, *facts_in(target))}
        fresh = (fact for fact in theirs if fact.id not in known and fact.id not in forgotten and fact.key not in gone)
        if not (new := list({fact.id: fact for fact in fresh}.values())):
            return
        old = decode(data) if (data := change.read(target)) else ""
        change.write(target, "".join(f"{fact.text}\n" for fact in new) + old, by_line=True)
    intake.report.count("fact", len(new))
    if not old:
        _keep_date(path, target)


def seeds(intake: Intake, path: Path, name: str = "") -> None:
    ours = intake.store.seeds
    name = name or ours.name_for(path.parent.name, path.name)
    theirs = [] if _was_purged(intake, ours.folder / name, content(path)) else seeds_in(read_text(path), path)
    with intake.change() as change:
        added = ours.add(name, theirs, change)
        if added and not (ours.folder / name).exists():  # Byte for byte: the plugins' table knows a file by its size.
            change.write(ours.folder / name, path.read_bytes())
    intake.report.count("saved exchange", added)


def _table(intake: Intake, path: Path, target: Path) -> None:
    ours = read_shard(target) if target.exists() else {}
    theirs = read_shard(path)
    if theirs.keys() - ours.keys():
        with intake.change() as change:
            change.write(target, msgspec.json.format(msgspec.json.encode(list((theirs | ours).values())), indent=4))


def notes(intake: Intake, folder: Path) -> None:
    """Notes and skills, as in Playbook's folder."""
    if skill_file(folder):
        skill(intake, folder, Path(folder.name))
        return
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        skills = [name for name in folders if name[0] != "." and skill_file(here / name)]
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skills)
        for name in sorted(skills):
            skill(intake, here / name, (here / name).relative_to(folder))
        for path in (here / name for name in sorted(names) if name[0] != "."):
            with intake.reading(path):
                note(intake, path, path.relative_to(folder))


def note(intake: Intake, path: Path, name: Path) -> None:
    intake.report.count("note", copy(intake, path, intake.store.notes.first_folder() / name))


def skill(intake: Intake, folder: Path, name: Path) -> None:
    """Its files belong together, so a skill that differs from ours gets a folder of its own."""
    with intake.reading(folder):
        target = intake.store.notes.first_folder() / name
        files = {path: content(path) for path in map(Path, sorted(walk(folder)))}
        if any(read_bytes(target / path.relative_to(folder)) not in (None, data) for path, data in files.items()):
            target = target.with_name(f"{target.name}-{digest(*files.values(), size=3)}")
        intake.report.count("skill", _write(intake, files, {p: target / p.relative_to(folder) for p in files}))


def copy(intake: Intake, path: Path, target: Path) -> bool:
    """If we have another file of that name, theirs is put beside it. False if we have it already."""
    data = content(path)
    if target.is_dir() or read_bytes(target) not in (None, data):
        stem, dot, suffixes = target.name.partition(".")
        target = target.with_name(f"{stem}-{digest(data, size=3)}{dot}{suffixes}")
    return _write(intake, {path: data}, {path: target})


def content(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise BackstoryError(f"{path.name} is no plain file within the limit of {MAX_FILE_BYTES // 2**20} MB")
    return path.read_bytes()


def _write(intake: Intake, files: Mapping[Path, bytes], targets: Mapping[Path, Path]) -> bool:
    with intake.change() as change:
        new = [
            path
            for path, data in files.items()
            if not (targets[path].exists() or _was_purged(intake, targets[path], data))
        ]
        for path in new:
            change.write(targets[path], files[path])
    for path in new:
        _keep_date(path, targets[path])
    return bool(new)


def _was_purged(intake: Intake, target: Path, data: bytes) -> bool:
    return file_id(target, data) in intake.store.forgotten


def _keep_date(path: Path, target: Path) -> None:
    """Facts, and notes without front matter, are dated by their files."""
    with contextlib.suppress(OSError):
        os.utime(target, (changed := path.stat().st_mtime, changed))
