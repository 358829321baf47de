"""`export`: the chats as JSON Lines, or the whole store as a zip archive or a folder."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from backstory.base.errors import BackstoryError, explain
from backstory.base.files import digest, read_bytes, read_text, rename, walk
from backstory.base.home import Home
from backstory.base.secrets import redact
from backstory.base.settings import PERSONAL, settings_in
from backstory.base.text import counted
from backstory.kinds import findings
from backstory.kinds.archive import Chat, Header, parse
from backstory.kinds.findings import Finding, Record, Verdict
from backstory.kinds.learned_folder import Written
from backstory.kinds.learned_pages import MEMORY, SUMMARY
from backstory.work.compaction import exports
from backstory.work.importers import lmstudio, plain
from backstory.work.store import Store
from backstory.work.turn.transcript import Exchange

FORMAT = 1
MANIFEST = "backstory.json"
FORGOTTEN = "state/forgotten.jsonl"
CHOICES, DESCRIPTIONS = "state/chats", "state/seeds"
_STAYS_HERE = {"token", "upstream_key", "embedder_key", "host", "allowed_hosts", "allowed_origins", *PERSONAL}
"""Secrets, the access that they guard, and this computer's folders."""
_OTHER_FORMATS = (".json", ".tar", ".gz", ".tgz", ".7z", ".csv", ".md", ".txt")


class Exported(msgspec.Struct):
    path: str
    chats: int = 0
    files: int = 0
    """Besides the chats."""
    profiles: int = 0
    skipped: list[str] = []

    def summary(self) -> str:
        counts = {"chat": self.chats, "other file": self.files, "other profile": self.profiles}
        parts = (counted(number, noun) for noun, number in counts.items() if number or noun == "chat")
        return f"Exported {', '.join(parts)} to {self.path}."


def export_path(store: Store, path: Path) -> Exported:
    """The name decides the form. Nothing is at `path` until all of it is."""
    result, suffix = Exported(str(path)), "" if path.is_dir() else path.suffix.lower()
    path = path.resolve()
    if path.is_relative_to(store.home.root):
        raise BackstoryError(f"{path} is inside the store. Export to a place outside it.")
    if suffix in _OTHER_FORMATS or (path.is_file() and suffix not in (".jsonl", ".zip")):
        raise BackstoryError(f"Export to a .jsonl file (the chats), or a .zip file or a folder (all), not {path.name}.")
    if path.is_dir() and any(path.iterdir()):
        raise BackstoryError(f"The folder {path} is not empty. Export to a new one, or to a .zip file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(folder := path if path.is_dir() else path.parent, os.W_OK):
        raise BackstoryError(f"The folder {folder} cannot be written to.")
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as drafts:
        draft = Path(drafts) / "export"
        write = {".jsonl": _write_lines, ".zip": _write_archive}.get(suffix, _write_folder)
        write(store, draft, result)
        draft.chmod(0o700 if draft.is_dir() else 0o600)
        if path.is_dir():
            for part in list(draft.iterdir()):
                rename(part, path / part.name)
        else:
            rename(draft, path)
    return result


def _write_lines(store: Store, path: Path, result: Exported) -> None:
    with path.open("wb") as file:
        for chat in chats(store, result.skipped.append):
            file.write(plain.line(chat))
            result.chats += 1
        file.flush()
        os.fsync(file.fileno())


def _write_archive(store: Store, path: Path, result: Exported) -> None:
    import zipfile

    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, data, changed in _contents(store, result):
                member = zipfile.ZipInfo(name, max(time.localtime(changed)[:6], (1980, 1, 1, 0, 0, 0)))
                member.external_attr = 0o600 << 16
                archive.writestr(member, data, zipfile.ZIP_DEFLATED)
        file.flush()
        os.fsync(file.fileno())


def _write_folder(store: Store, folder: Path, result: Exported) -> None:
    for name, data, changed in _contents(store, result):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (changed, changed))


def chats(store: Store, problem: Callable[[str], object]) -> Iterator[Chat]:
    for path in sorted(store.chats.folder.glob("*.jsonl")):
        try:
            if data := read_bytes(path):
                yield parse(data, path)
        except BackstoryError as error:
            problem(str(error))


def _contents(store: Store, result: Exported) -> Iterator[tuple[str, bytes, float]]:
    """Each file's name, content and time."""
    import tomlkit

    yield MANIFEST, msgspec.json.encode({"format": "backstory", "version": FORMAT}), time.time()
    if settings := portable_settings(store.home.config):
        yield "config.toml", tomlkit.dumps(settings).encode(), time.time()
    learned = store.learned.folder
    items = learned.current().items  # This takes in the user's edits.
    for log in learned.logs:
        records = vouched_for(store, findings.read(log))
        if records := [record for record in records if not isinstance(record, Verdict) or record.id in items]:
            result.files += 1
            yield log.relative_to(store.home.root).as_posix(), findings.encode(records), time.time()
    for name, path in list(_files(store)):
        try:
            content = os.fsencode(name).decode(errors="replace"), path.read_bytes(), path.stat().st_mtime
        except OSError as error:
            if path.exists():
                result.skipped.append(explain(error))
            continue
        if name.startswith("chats/"):
            result.chats += 1
        else:
            result.files += 1
        yield content
    for folder in profiles(store.home.root):
        result.profiles += 1
        with Store(Home(folder, {}, store.home), store) as profile:
            for name, data, changed in _contents(profile, result):
                yield f"profiles/{folder.name}/{name}", data, changed


def profiles(home: Path) -> list[Path]:
    return sorted(path for path in home.glob("profiles/*") if path.is_dir())


def _files(store: Store) -> Iterator[tuple[str, Path]]:
    """Under the names that they have in a home folder with no settings. Read-only folders of notes are not ours."""
    home, shelves = store.home, store.notes.shelves
    archived = {path.stem for path in store.chats.folder.glob("*.jsonl")}
    transcripts = set(_compactions(store))

    def is_our_note(path: Path) -> bool:
        return bool((file := shelves.at(path)) and file.writable)

    # Folders that the user named may hold anything else besides.
    parts: list[tuple[str, Path, Callable[[Path], object]]] = [
        ("chats", store.chats.folder, store.chats.owns),
        ("memories", store.facts.folder, lambda path: path.suffix.lower() in (".md", ".json")),
        *(("notes", folder, is_our_note) for folder in store.notes.folders()[:1]),
        ("compactions", exports.folder(home), lambda path: path in transcripts),
        (CHOICES, home.root / CHOICES, lambda path: path.stem in archived),
        (DESCRIPTIONS, home.root / DESCRIPTIONS, bool),
    ]
    for name, folder, wanted in parts:
        for path in sorted(map(Path, walk(folder))):
            if wanted(path) and path.is_file():
                yield f"{name}/{path.relative_to(folder).as_posix()}", path
    learned = store.learned.folder.path
    for path in (learned / MEMORY, learned / SUMMARY, *learned_files(learned)):
        yield path.relative_to(home.root).as_posix(), path
    yield FORGOTTEN, store.forgotten.path


def _compactions(store: Store) -> Iterator[Path]:
    """A transcript does not name its chat, so one of a chat that is off the record is known by what was asked."""
    off = []
    for path in store.chats.off_folder.glob("*.jsonl"):
        chat = parse(data, path) if (data := path.read_bytes()) else Chat(Header(id=unquote(path.stem)))
        archived = {Exchange(message.content, []).ask_key for message in chat.messages}
        off.append(archived | {row.ask for row in store.ledger.rows(chat.header.id)})
    for path in exports.folder(store.home).glob("compact-*.md"):
        source = path.with_name(path.name.replace(exports.SEED_SUFFIX, ".md"))
        messages = lmstudio.transcript(read_text(source), source).messages if off and source.exists() else []
        asks = {Exchange(message["content"], []).ask_key for message in messages if message["role"] == "user"}
        if not any(len(asks & known) > len(asks) / 2 for known in off):
            yield path


def vouched_for(store: Store, records: list[Record]) -> list[Record]:
    """The log still quotes chats that are off the record or forgotten, in case they come back."""
    return [r for r in records if not isinstance(r, Finding) or not r.chat or store.chats.path(r.chat).exists()]


def learned_files(folder: Path) -> Iterator[Path]:
    """Those that cannot be made again from the records: imported ones, and pages that the user changed."""
    try:
        made = msgspec.json.decode(read_bytes(folder / "records" / "written.json") or b"", type=Written).pages
    except msgspec.DecodeError:
        made = {}
    for path in sorted(map(Path, walk(folder))):
        name = path.relative_to(folder).as_posix()
        is_page = "/" in name and not name.startswith("records/")
        if name == "records/uses.json" or (is_page and digest(path.read_bytes()) != made.get(name)):
            yield path


def portable_settings(file: Path) -> dict[str, Any]:
    """A URL may hold a password too."""
    settings = settings_in(file).items()
    return {name: value for name, value in settings if name not in _STAYS_HERE and redact(str(value)) == str(value)}
