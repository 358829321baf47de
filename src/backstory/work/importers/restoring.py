"""Merges a whole store, as `export` wrote it or as a home folder holds it, into this one."""

from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from backstory.base.entry import mark
from backstory.base.errors import BackstoryError
from backstory.base.files import digest, read_text, walk
from backstory.base.home import Change, Home
from backstory.base.settings import parse_settings, settings_in
from backstory.kinds import findings
from backstory.kinds.archive import Chat, parse
from backstory.kinds.findings import Finding
from backstory.kinds.forgotten import Tombstone
from backstory.kinds.learned_items import item_id
from backstory.work import export
from backstory.work.compaction import exports
from backstory.work.importers import merging
from backstory.work.importers.intake import CHARACTERS_AT_ONCE, CHATS_AT_ONCE, Intake
from backstory.work.store import Store


class _Manifest(msgspec.Struct):
    version: int


def is_store(folder: Path) -> bool:
    return (folder / export.MANIFEST).is_file() or (folder / "state" / "version").is_file()


def restore(intake: Intake, folder: Path) -> None:
    _check_version(folder / export.MANIFEST)
    store, home = intake.store, intake.store.home
    ours = {digest(fact.id) for fact in store.facts.all()}
    taken_back = set(store.forgotten.all())
    _chats(intake, folder / "chats")
    merging.memories(intake, folder / "memories")
    merging.notes(intake, folder / "notes")
    for path in _files(folder / "compactions"):
        with intake.reading(path):
            intake.report.count("compaction file", merging.copy(intake, path, exports.folder(home) / path.name))
    for path in (path for name in (export.CHOICES, export.DESCRIPTIONS) for path in _files(folder / name)):
        with intake.reading(path):
            barred = path.parent == folder / export.CHOICES and intake.is_barred(unquote(path.stem))
            if not barred and not (target := home.root / path.relative_to(folder)).exists():
                merging.copy(intake, path, target)
    if (path := folder / export.FORGOTTEN).is_file():
        with intake.reading(path):
            _forgotten(intake, path, ours)
    _learned(intake, folder / "learned", taken_back)
    if (path := folder / "config.toml").is_file():
        with intake.reading(path):
            _settings(intake, path)
    for profile in export.profiles(folder):
        _profile(intake, profile)


def _files(folder: Path) -> list[Path]:
    return sorted(map(Path, walk(folder)))


def _check_version(manifest: Path) -> None:
    try:
        newer = manifest.exists() and msgspec.json.decode(read_text(manifest), type=_Manifest).version > export.FORMAT
    except (msgspec.DecodeError, RecursionError) as error:
        raise BackstoryError(f"its {export.MANIFEST} is damaged ({error})") from error
    if newer:
        raise BackstoryError("it was exported by a newer Backstory; upgrade to import it")


def _chats(intake: Intake, folder: Path) -> None:
    paths = _files(folder)[::-1]
    while paths:
        batch: list[tuple[Chat, bytes]] = []
        while paths and len(batch) < CHATS_AT_ONCE and sum(len(data) for _, data in batch) < CHARACTERS_AT_ONCE:
            with intake.reading(path := paths.pop()):
                batch.append((parse(data := merging.content(path), path), data))
        with intake.change() as change:
            for chat, data in batch:
                if intake.is_barred(chat.header.id):
                    intake.report.left_out += 1
                else:
                    intake.count_chat(_chat(intake.store, chat, data, change))
        intake.on_chat(len(batch))


def _chat(store: Store, theirs: Chat, data: bytes, change: Change) -> int:
    """Neither copy is the newer one, so where they part, both ways are kept."""
    path = store.chats.path(theirs.header.id)
    if not (held := change.read(path)):
        change.write(path, data)
        return len(theirs.messages)
    ours, new = parse(held, path), []
    known = Counter((message.role, mark(message.content)) for message in (*ours.messages, *ours.left))
    turns = {(message.turn, message.role) for message in (*ours.messages, *ours.left) if message.turn}
    for message in theirs.messages:
        key = message.role, mark(message.content)
        if known[key]:
            known[key] -= 1
        elif (message.turn, message.role) not in turns:  # Otherwise a purge has changed its text here.
            new.append(message)
    header = replace(ours.header, title=ours.header.title or theirs.header.title)
    return store.chats.merge(header, [*ours.messages, *new], change)


def _forgotten(intake: Intake, path: Path, facts: set[str]) -> None:
    """What they forgot stays forgotten, unless we hold it."""
    store = intake.store
    try:
        theirs = msgspec.json.Decoder(Tombstone).decode_lines(merging.content(path))
    except msgspec.DecodeError as error:
        raise BackstoryError(f"damaged ({error})") from error
    held = facts | {digest(f"chat:{chat.header.id}") for chat in export.chats(store, lambda problem: None)}
    with intake.change() as change:
        known = store.forgotten.all()
        if new := [tombstone for tombstone in theirs if tombstone.item not in held and tombstone.item not in known]:
            lines = (change.read(store.forgotten.path) or b"") + msgspec.json.Encoder().encode_lines(new)
            change.write(store.forgotten.path, lines, by_line=True)


def _learned(intake: Intake, folder: Path, taken_back: set[str]) -> None:
    """The records are united, and the pages are then written anew from them."""
    ours = intake.store.learned.folder
    for path in export.learned_files(folder):
        with intake.reading(path):
            if not (target := ours.path / path.relative_to(folder)).exists() or path.parent != folder / "records":
                intake.report.count("learned file", merging.copy(intake, path, target))
    theirs: dict[Path, list[findings.Record]] = {}
    for log in ours.logs:
        with intake.reading(path := folder / log.relative_to(ours.path), counts=path.exists()):
            records = export.vouched_for(intake.store, findings.read(path))
            theirs[log] = [
                r for r in records if not isinstance(r, Finding) or digest(item_id(r.wording)) not in taken_back
            ]
    with intake.change() as change:
        for log, records in theirs.items():
            known = set(findings.read(log))
            findings.extend(log, new := [record for record in records if record not in known], change)
            intake.report.count("learned record", len(new))


def _settings(intake: Intake, path: Path) -> None:
    """Those that this store has not set itself."""
    home = intake.store.home
    theirs = export.portable_settings(path)
    with intake.change() as change:
        ours = settings_in(home.config)
        if new := {name: value for name, value in theirs.items() if name not in ours}:
            import tomlkit

            parse_settings(new, "the export")
            old = read_text(home.config) if home.config.exists() else ""
            change.write(home.config, tomlkit.dumps(new) + old)
    intake.report.count("setting", len(new))


def _profile(intake: Intake, folder: Path) -> None:
    home = intake.store.home
    if home.root.parent.name == "profiles":
        intake.skip(folder, "a profile cannot hold profiles; import without --profile")
        return
    with Store(Home(home.root / "profiles" / folder.name, {}, home), intake.store) as profile:
        restore(Intake(profile, intake.action, intake.report, intake.on_chat, names=intake.names), folder)
        profile.catch_up()
