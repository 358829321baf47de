"""Prints a reply as it streams from the proxy."""

import contextlib

import click
import httpx2 as httpx

from backstory.base.model import client_options
from backstory.doors.http import wire
from backstory.work.turn.transcript import Json


def reply_to(url: str, headers: dict[str, str], model: str, messages: list[Json]) -> str:
    text, body = "", {"model": model, "messages": messages, "stream": True}
    with (
        contextlib.suppress(KeyboardInterrupt),
        httpx.Client(**client_options()) as client,
        client.stream("POST", url, headers=headers, json=body) as response,
    ):
        events = [response.read()] if response.is_error else (line.encode() for line in response.iter_lines())
        for chunk in map(wire.parsed, events):
            if failure := chunk.get("error") or (response.is_error and response.text):
                click.secho(
                    failure.get("message", failure) if isinstance(failure, dict) else failure, fg="red", err=True
                )
            piece = (wire.first_choice(chunk).get("delta") or {}).get("content") or ""
            click.echo(piece, nl=False)
            text += piece
    click.echo("\n")
    return text
