"""Verbs that save, find and remove memories."""

from itertools import islice
from typing import TYPE_CHECKING

import click

from backstory.doors.cli.shared import caught_up, json_option, open_memory, show, space_option

if TYPE_CHECKING:
    from backstory.kinds.kind import Place


@click.command()
@click.argument("text", nargs=-1, required=True)
@space_option
def remember(text: tuple[str, ...], place: "Place") -> None:
    """Save a fact, such as "User city: Lyon"."""
    for saved in open_memory().remember(" ".join(text), "global", place):
        click.echo(saved)


@click.command()
@json_option
def facts(as_json: bool) -> None:
    """List the facts of every chat and space."""
    from urllib.parse import unquote

    found = open_memory().facts.all()
    notes = (
        " ".join(filter(None, [fact.scope, unquote(fact.owner), fact.overridden * "overridden"])) for fact in found
    )
    show(found, as_json, (f"{fact.id}  {fact.text}  ({note})" for fact, note in zip(found, notes, strict=True)))


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--budget", type=click.IntRange(0), help="Tokens.  [default: 500]")
@space_option
@json_option
def recall(text: tuple[str, ...], budget: int | None, place: "Place", as_json: bool) -> None:
    """Print the excerpts that a chat would get."""
    recalled = caught_up(open_memory()).recall(" ".join(text), budget, place=place)
    show(recalled.excerpts, as_json, filter(None, [recalled.text]))


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--kind", "kinds", multiple=True, help="Only this kind: fact, chat, seed, note, skill or learned.")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True)
@json_option
def search(text: tuple[str, ...], kinds: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search everything, in every space."""
    hits = caught_up(open_memory()).search(" ".join(text), kinds, limit)
    show(hits, as_json, (f"{hit.score:3}  {hit.id}  {hit.date}\n     {hit.description or hit.excerpt}" for hit in hits))


@click.command()
@click.argument("id")
def read(id: str) -> None:
    """Print one item."""
    click.echo(open_memory().read(id).removesuffix("\n"))


@click.command()
@click.argument("id")
def forget(id: str) -> None:
    """Remove one item, or a global fact by its label. `undo` brings it back."""
    memory = open_memory()
    if not memory.exists(id) and len(facts := memory.facts.matching(id)) == 1:
        id = facts[0].id
    kind, key = memory.locate(id)
    id = kind.resolve(key) or id
    click.echo(f"Forgot “{memory.forget(id)}”. `backstory undo` brings it back.\nTo erase it for good, purge {id}")


@click.command()
@click.argument("id")
@click.option("--yes", is_flag=True, help="Do not ask.")
def purge(id: str, yes: bool) -> None:
    """Erase one item for good, also from the history and the index."""
    if not yes:
        click.confirm(f"Erase {id}, and the sentences of replies that repeat it? This cannot be undone.", abort=True)
    purged = open_memory().purge(id)
    click.echo(f"Erased {purged.id}.")
    if purged.mentions:
        click.echo(f"These have the same words, and were kept: {', '.join(purged.mentions)}")


@click.command()
@click.argument("id", required=False)
def undo(id: str | None) -> None:
    """Take back your last action outside a chat, or the one with an id from `history`."""
    click.echo(f"Undid “{open_memory().undo(id=id).summary}”.")


@click.command()
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@json_option
def history(limit: int, as_json: bool) -> None:
    """List the latest changes, from everywhere."""
    from backstory.base.text import shorten

    actions = list(islice(open_memory().home.history.actions(), limit))
    show(actions, as_json, (f"{a.id}  {a.time:%Y-%m-%d %H:%M}  {a.state:6}  {shorten(a.summary, 80)}" for a in actions))
