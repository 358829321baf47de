"""Verbs for notes, skills and tools."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backstory.base.errors import BackstoryError
from backstory.doors.cli.shared import json_option, open_memory, show, space_option

if TYPE_CHECKING:
    from backstory.kinds.kind import Place


@click.command()
@space_option
def mcp(place: "Place") -> None:
    """Serve the tools to an MCP host, on standard input and output."""
    import anyio

    from backstory.doors.mcp import serve_stdio

    memory = open_memory()

    async def serve() -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.to_thread.run_sync, memory.start)  # The host's handshake does not wait for it.
            await serve_stdio(memory, place)

    with contextlib.suppress(KeyboardInterrupt):
        anyio.run(serve)


@click.command()
@json_option
def notes(as_json: bool) -> None:
    """List the notes and skills."""
    found = open_memory().notes.all()
    show(found, as_json, (f"{note.id}  {note.date}  {note.title}" for note in found))


@click.command()
@click.argument("title")
@click.argument("body", required=False)
@click.option("--from", "source", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Read BODY here.")
@click.option("--tags", help="Separated by commas.")
@click.option("--description", default="", help="What it is about; for a skill, when to use it.")
@click.option("--skill", is_flag=True, help="Save a skill, with TITLE as its name.")
@click.option("--file", metavar="PATH", help="Save a companion file of the skill named TITLE.")
def memorize(
    title: str, body: str | None, source: Path | None, tags: str | None, description: str, skill: bool, file: str | None
) -> None:
    """Save a note or a skill. Without BODY, it is read from standard input."""
    from backstory.base.files import decode, read_text

    if body is None:
        body = read_text(source) if source else decode(sys.stdin.buffer.read())
    if not body.strip():
        raise BackstoryError("There is nothing to save: the text is empty.")
    memory = open_memory()
    with memory.home.change() as change:
        if file:
            written = memory.notes.write_companion(title, file, body, change)
        elif skill:
            written = memory.notes.write_skill(title, description, body, change, tags)
        else:
            written = memory.notes.write_note(title, body, change, tags, description)
    click.echo(written)


@click.command()
@click.argument("id")
@click.argument("old")
@click.argument("new")
def rewrite(id: str, old: str, new: str) -> None:
    """Replace a text that occurs exactly once in a note or skill."""
    memory = open_memory()
    with memory.home.change() as change:
        written = memory.notes.rewrite(id, old, new, change)
    click.echo(f"Edited {written.id}")


@click.command()
@click.argument("id")
def edit(id: str) -> None:
    """Open a note or skill in your editor."""
    memory = open_memory()
    opened = memory.notes.open(id)
    if (text := click.edit(opened.text, extension=".md", require_save=False)) is None or text == opened.text:
        click.echo("Nothing was changed.")
        return
    try:
        with memory.home.change() as change:
            written = memory.notes.save(id, text, opened.version, change)
    except (BackstoryError, OSError):
        click.echo(f"Your text was not saved. Here it is:\n{text}")
        raise
    click.echo(f"Edited {written.id}")
