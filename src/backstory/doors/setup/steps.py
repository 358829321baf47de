"""What is left to do to set LM Studio up, or to take it all out. Planning changes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from backstory.base.errors import BackstoryError
from backstory.base.files import read_bytes, walk
from backstory.base.home import Home
from backstory.base.settings import Settings
from backstory.doors.setup import background
from backstory.doors.setup.launch import Launch
from backstory.doors.setup.lm_studio import LMStudio, plugin_files


@dataclass(frozen=True)
class Step:
    summary: str
    run: Callable[[], object]
    offer: bool = False
    """The user is asked about this one by itself."""


class Record(msgspec.Struct):
    """The values that setup put into each setting, so that removing leaves the user's own alone."""

    version: int = 1
    added: dict[str, list[str]] = {}


def _record_file(home: Home) -> Path:
    return home.state / "setup.json"


def _record(home: Home) -> Record:
    try:
        return msgspec.json.decode(read_bytes(_record_file(home)) or b"{}", type=Record)
    except msgspec.DecodeError as error:
        raise BackstoryError(f"{_record_file(home)} cannot be read ({error}). Delete it to go on.") from error


def _add(home: Home, setting: str, value: object, first: bool = False) -> None:
    record, old, new = _record(home), getattr(home.settings, setting), str(value)
    record.added[setting] = [*record.added.get(setting, []), new]
    with home.change(None) as change:
        change.write(_record_file(home), msgspec.json.encode(record))
    if isinstance(old, str):
        home.configure({setting: new})
    else:
        home.configure({setting: (new, *old) if first else (*old, new)})


def _holds_files(folder: Path) -> bool:
    return any(walk(folder))


def _among(home: Home, folder: Path, *settings: str) -> bool:
    return folder.resolve() in (home.folder(setting).resolve() for setting in settings)


def installing(app: LMStudio, home: Home, launch: Launch, bring_in: Callable[[Path], object]) -> Iterator[Step]:
    if not app.home.is_dir():
        raise BackstoryError(
            f"LM Studio was not found: there is no {app.home}. Start it once, or name another program, "
            "as in `backstory setup open-webui`."
        )
    if not app.has_plugin(files := plugin_files(launch)):
        yield Step(f"Install the plugin in {app.plugin}", lambda: app.install_plugin(files))
    old, ours = app.mcp_entry(), launch.for_mcp
    entry = {name: value for name, value in old.items() if name not in ("url", "headers")} | ours
    if isinstance(old.get("env"), dict):
        entry["env"] = old["env"] | ours["env"]
    if entry != old:
        yield Step(f"Add the MCP server to {app.mcp_file}", lambda: app.set_mcp_entry(entry))
    settings = home.settings
    if not settings.upstream:  # Otherwise, with LM Studio's server off, its chats would go to any other that is on.
        yield Step(
            f"Send chats to LM Studio's server, {app.server_url}", lambda: _add(home, "upstream", app.server_url)
        )
    yield from _memories(app, home, bring_in)

    playbook = Path.home() / "Documents" / "Playbook"
    if playbook.is_dir() and not _among(home, playbook, *settings.note_dirs):
        written = not any(_holds_files(home.folder(own)) for own in settings.note_dirs[:1])
        summary = f"Use the notes in {playbook} where they are, {'and save new ones there' if written else 'read-only'}"
        yield Step(summary, lambda: _add(home, "note_dirs", playbook, first=written), offer=True)

    chats = app.home / "conversations"
    if not _among(home, chats, *settings.follow):

        def follow() -> None:
            if _holds_files(chats):
                bring_in(chats)
            _add(home, "follow", chats)  # Last, so that an interrupted import is offered again.

        summary = f"Import the chats in {chats}, and keep up as you add and delete them"
        yield Step(summary, follow, offer=True)


def _memories(app: LMStudio, home: Home, bring_in: Callable[[Path], object]) -> Iterator[Step]:
    """Some plugins write to the usual place even when LM Studio's home has moved, so there may be two folders."""
    own = home.settings.memories_dir
    free = own == Settings().memories_dir and not _holds_files(home.folder(own))
    for folder in dict.fromkeys([app.home / "memories", Path.home() / ".lmstudio" / "memories"]):
        if not folder.is_dir() or _among(home, folder, own):
            continue
        if free:
            summary = f"Use the memories in {folder} where they are, and save new ones there"
            yield Step(summary, partial(_add, home, "memories_dir", folder), offer=True)
        else:  # Changing the setting would hide the memories that are in use now.
            yield Step(f"Copy in any new memories from {folder}", partial(bring_in, folder), offer=True)
        free = False


def removing(app: LMStudio, home: Home, server: Home) -> Iterator[Step]:
    if app.plugin.exists():
        yield Step(f"Delete the plugin, {app.plugin}", app.remove_plugin)
    if app.mcp_entry():
        yield Step(f"Take the MCP server out of {app.mcp_file}", lambda: app.set_mcp_entry(None))
    if background.is_running(server):
        yield Step("Stop the server that runs in the background", lambda: background.stop(server))
    changes: dict[str, object] = {}
    for setting, added in _record(home).added.items():
        now, default = getattr(home.settings, setting), getattr(Settings(), setting)
        if isinstance(now, str):
            if now in added:
                changes[setting] = None
        elif (rest := tuple(value for value in now if value not in added)) != now:
            changes[setting] = None if rest in (default, ()) else rest
    if changes:

        def restore() -> None:
            home.configure(changes)
            _record_file(home).unlink()

        yield Step(f"Take back what setup put into {', '.join(changes)} in {home.config}", restore)
