"""Verbs that check and repair a store."""

import click

from backstory.doors.cli.shared import caught_up, json_option, open_memory, progress_bar, show, upstream_option


@click.command()
@upstream_option
@json_option
def doctor(upstream: str | None, as_json: bool) -> None:
    """Check the settings, the files, the embedder and the model server."""
    memory = open_memory(upstream=upstream)
    with memory.home.tolerating("Indexing"):
        caught_up(memory)
    status = memory.status()
    show(status, as_json, status.lines())


@click.command()
def reindex() -> None:
    """Build the index again from your files."""
    memory = open_memory()
    with progress_bar("Indexing", "passages") as progress:
        counts = memory.reindex(progress)
    click.echo(f"Indexed {sum(counts.values()):,} items.")
