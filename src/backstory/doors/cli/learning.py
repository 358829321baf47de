"""Verbs for background learning."""

import click

from backstory.base.errors import BackstoryError
from backstory.doors.cli.shared import json_option, open_memory, progress_bar, show, upstream_option


@click.command()
@upstream_option
@click.option("--retry", is_flag=True, help="Give failed jobs their attempts back.")
@click.option("--again", is_flag=True, help="Read every chat once more, such as with a better model.")
def learn(upstream: str | None, retry: bool, again: bool) -> None:
    """Learn from all pending chats now."""
    learning = open_memory(upstream=upstream).learning
    if again:
        learning.start_over()
    elif retry:
        learning.retry()
    with progress_bar("Learning", "chats") as progress:
        outcome = learning.run(progress)
    for text in outcome.items:
        click.echo(f"- {text}")
    click.echo(f"Chats read: {outcome.chats:,}. New items: {len(outcome.items):,}.")
    if outcome.failures:
        raise BackstoryError("\n".join(f"Learning from {failure}" for failure in outcome.failures))


@click.command()
@click.option("--all", "superseded", is_flag=True, help="Also those that are no longer in force.")
@json_option
def learned(superseded: bool, as_json: bool) -> None:
    """List what was learned, in every space."""
    items = open_memory().learned.items(superseded=superseded)
    notes = (" ".join(filter(None, [i.kind, i.day, i.space, i.superseded_by and "superseded"])) for i in items)
    show(items, as_json, (f"{item.id}  {item.text}  ({note})" for item, note in zip(items, notes, strict=True)))
