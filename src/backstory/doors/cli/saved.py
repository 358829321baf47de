"""Verbs for saved exchanges and compaction."""

import re

import click

from backstory.doors.cli.shared import json_option, open_memory, show, upstream_option


@click.command()
@click.option("--page", type=click.IntRange(1), default=1, show_default=True)
@json_option
def chats(page: int, as_json: bool) -> None:
    """List the archived chats, the latest first. Their ids are what other verbs take as CHAT."""
    from backstory.work.browsing import listings

    found = listings.chats(open_memory(), page)
    lines = [f"{chat.id}  {chat.date[:10]}  {chat.title}" for chat in found.items]
    more = [f"Page {found.number} of {found.last}. --page {found.number + 1} goes on."] if found.more else []
    show([chat._asdict() for chat in found.items], as_json, lines + more)


@click.command()
@click.argument("chat")
@json_option
def messages(chat: str, as_json: bool) -> None:
    """List an archived chat's replies with their numbers."""
    from backstory.base.text import shorten

    replies = open_memory().replies(chat)
    lines = (f"{reply.number:3}  {shorten(reply.ask, 40)} → {shorten(reply.text, 70)}" for reply in replies)
    show([reply._asdict() for reply in replies], as_json, lines)


@click.command()
@click.argument("chat")
@click.argument("numbers", required=False)
@click.option("--category", prompt=True)
@click.option("--name", prompt=True)
def save(chat: str, numbers: str | None, category: str, name: str) -> None:
    """Save replies of an archived chat: 4, 2-5, or by default the last."""
    if numbers and not re.fullmatch(r"\d+(-\d+)?", numbers):
        raise click.BadParameter("give a number such as 4, or a range such as 2-5.", param_hint="NUMBERS")
    ends = sorted(map(int, numbers.split("-"))) if numbers else []
    click.echo(open_memory().save(chat, category, name, range(ends[0], ends[-1] + 1) if ends else None))


@click.command()
@click.argument("part", default="")
@json_option
def table(part: str, as_json: bool) -> None:
    """Show the table of saved exchanges: all, a category, or letters such as j-r."""
    rows, _ = open_memory().seeds.table(part)
    show(rows, as_json, (f"{row.name}  ({', '.join(row.keywords)})\n    {row.problem or row.summary}" for row in rows))


@click.command()
@click.argument("chat")
@click.argument("names", nargs=-1, required=True)
def inject(chat: str, names: tuple[str, ...]) -> None:
    """Keep saved files, such as cats/diet or 'cats/*', in a chat's prompt."""
    click.echo(f"Injected {', '.join(open_memory().inject(chat, *names))}.")


@click.command()
@click.argument("chat")
@click.argument("names", nargs=-1)
def remove(chat: str, names: tuple[str, ...]) -> None:
    """Take saved files, by default all, out of a chat's prompt."""
    click.echo(f"Removed {', '.join(open_memory().remove(chat, *names)) or 'nothing'}.")


@click.command()
@click.argument("pattern")
@click.option("--yes", is_flag=True, help="Do not ask.")
def delete(pattern: str, yes: bool) -> None:
    """Delete a saved file or a whole category. `undo` brings it back."""
    memory = open_memory()
    names = memory.seeds.select(pattern)
    if not yes and not memory.seeds.resolve(pattern):
        click.confirm(f"Delete {', '.join(names)}?", abort=True)
    click.echo(f"Deleted {', '.join(memory.delete(pattern))}.")


@click.command()
@click.argument("chat", required=False)
@click.option("--note", default="", help="What the summary should pay most attention to.")
@upstream_option
def compact(chat: str | None, note: str, upstream: str | None) -> None:
    """Write the transcript and a summary of an archived chat, by default the latest."""
    compacted = open_memory(upstream=upstream).compact(chat, note, lambda line: click.echo(line, err=True))
    if compacted.error:
        raise click.ClickException(str(compacted))
    click.echo(compacted)
