"""What all verbs need."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from backstory.kinds.kind import Place
    from backstory.memory import Memory


def _place(context: click.Context, option: click.Parameter, name: str | None) -> "Place":
    from backstory.kinds.kind import Place, space_name

    return Place(space=space_name(name or ""))


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
upstream_option = click.option("--upstream", metavar="URL", help="The model server, as in http://127.0.0.1:1234/v1.")
space_option = click.option("--space", "place", metavar="NAME", callback=_place, help="A project's or story's space.")


def open_memory(**settings: Any) -> "Memory":
    """Closed when the verb ends. A setting that is None was not given."""
    from backstory.memory import Memory

    context = click.get_current_context().find_root()
    return context.with_resource(Memory(**settings)).profile(context.params["profile"])


def show(value: Any, as_json: bool, lines: Iterable[str]) -> None:
    import msgspec

    for line in [msgspec.json.format(msgspec.json.encode(value)).decode()] if as_json else lines:
        click.echo(line)


@contextlib.contextmanager
def progress_bar(task: str, unit: str) -> Iterator[Callable[[int], object]]:
    """Appears only in a terminal, and only if the work takes a while."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(desc=task, unit=f" {unit}", delay=0.5, leave=False) as bar:
        yield bar.update


def caught_up(memory: "Memory") -> "Memory":
    """A command ends too soon to embed in the background."""
    with progress_bar("Indexing", "passages") as progress:
        memory.catch_up(progress)
    return memory
