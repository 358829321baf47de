"""Verbs that run chats."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from backstory.base.errors import ModelError
from backstory.doors.cli.shared import open_memory, space_option, upstream_option

if TYPE_CHECKING:
    from backstory.kinds.kind import Place


@click.command()
@upstream_option
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="[default: 1235]")
def serve(upstream: str | None, host: str | None, port: int | None) -> None:
    """Serve the OpenAI-compatible proxy, MCP and the page."""
    import logging

    from backstory.doors.http.server import Server

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    memory = open_memory(upstream=upstream, host=host, port=port)
    server = Server(memory)
    try:
        models = memory.server.models()
        click.echo(f"Found a model server at {memory.server.url()} with: {', '.join(models[:5]) or 'no model yet'}")
    except ModelError as error:
        click.echo(f"{error}\nCommands work meanwhile, and chats will as soon as one is running.")
    click.echo(f"Point your chat client at {server.url}/v1\nSee and correct its memory at {server.url}/")
    with contextlib.suppress(KeyboardInterrupt):
        server.listen()


@click.command()
@upstream_option
@click.option("--model", help="[default: the loaded one]")
@click.option("--system", help="A system prompt.")
@space_option
def chat(upstream: str | None, model: str | None, system: str | None, place: "Place") -> None:
    """Chat in the terminal, with memory."""
    from urllib.parse import quote

    from backstory.doors.cli.terminal import reply_to
    from backstory.doors.http.server import Server
    from backstory.work.turn.identity import new_id

    memory = open_memory(upstream=upstream, host="127.0.0.1", port=0)
    headers = {
        "x-backstory-chat": new_id(),
        "x-backstory-space": quote(place.space),
        "x-backstory-token": memory.settings.token,
    }
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    click.echo("`/memories help` lists the commands. Ctrl+C stops a reply; `/exit` or Ctrl+D leaves.", err=True)
    with Server(memory).in_background() as url, contextlib.suppress(EOFError, KeyboardInterrupt):
        while (text := input("> " if sys.stdin.isatty() else "").strip()) not in ("/exit", "/quit"):
            with contextlib.suppress(ModelError):
                model = model or memory.server.current_model(may_load=True)
            asked = [*messages, {"role": "user", "content": text}]
            if text and (reply := reply_to(f"{url}/v1/chat/completions", headers, model or "", asked)):
                messages = [*asked, {"role": "assistant", "content": reply}]
