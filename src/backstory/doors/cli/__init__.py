"""The command line. Verbs import what they need when they run, so that `--help` and `remember` start at once."""

import io
import sys
from typing import Any

import click

from backstory.base.errors import BackstoryError, explain
from backstory.doors.cli import importing, learning, memories, notes, saved, serving, setup, upkeep


class Verbs(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (BackstoryError, OSError) as error:
            raise click.ClickException(explain(error)) from error


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="backstory")
@click.option("--profile", envvar="BACKSTORY_PROFILE", default="", help="Use another person's store.")
def backstory(profile: str) -> None:
    """Long-term memory for chats with local language models."""


for module in (serving, memories, saved, notes, importing, learning, setup, upkeep):
    for verb in vars(module).values():
        if isinstance(verb, click.Command):
            backstory.add_command(verb)


def main() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows would otherwise refuse most scripts.
            stream.reconfigure(encoding="utf-8", errors="replace")
    backstory(prog_name="backstory")
