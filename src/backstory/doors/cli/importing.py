"""Verbs that bring memories in."""

from pathlib import Path

import click

from backstory.doors.cli.shared import open_memory, progress_bar


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def import_path(path: Path) -> None:
    """Import chats from a JSON Lines file."""
    with progress_bar("Indexing", "passages") as progress:
        imported = open_memory().import_chats(path, progress)
    click.echo(f"Imported {imported.messages:,} messages in {imported.chats:,} chats.")
