"""Verbs that bring memories in and take them out."""

from pathlib import Path

import click

from backstory.doors.cli.shared import json_option, open_memory, progress_bar, show


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@json_option
def import_path(path: Path, as_json: bool) -> None:
    """Import chats and memories from a file, a folder or a zip archive.

    Reads LM Studio, DeepSeek Harness, Codex CLI and Claude Code chats; ChatGPT, Claude and Open WebUI exports;
    JSON Lines; /compact transcripts; memory plugins' folders; and what `export` wrote. Importing again adds only
    what is new, and `undo` takes an import back.
    """
    with progress_bar("Reading", "chats") as reading, progress_bar("Indexing", "passages") as indexing:
        imported = open_memory().import_chats(path, indexing, reading)
    lines = [imported.summary(), *(f"Skipped {file}" for file in imported.skipped)]
    if ignored := imported.ignored:
        more = f" and {len(ignored) - 3:,} more (--json lists them)" if len(ignored) > 3 else ""
        lines.append(f"Skipped for their type: {', '.join(ignored[:3])}{more}.")
    show(imported, as_json, lines)


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@json_option
def export(path: Path, as_json: bool) -> None:
    """Export the chats to a .jsonl file, or the whole store to a .zip file or a folder."""
    exported = open_memory().export(path)
    show(exported, as_json, [exported.summary(), *(f"Skipped: {problem}" for problem in exported.skipped)])
