"""Verbs that connect other programs."""

from typing import TYPE_CHECKING

import click

import backstory
from backstory.base.errors import BackstoryError, explain
from backstory.doors.cli import importing
from backstory.doors.cli.shared import json_option, show

if TYPE_CHECKING:
    from backstory.doors.setup.steps import Step

HOSTS = click.Choice(["lm-studio", "open-webui", "dsh", "codex", "claude-code"], case_sensitive=False)
READY = """\
In LM Studio, turn on the server (Developer tab), load a model, and pick "backstory" in the model picker.
Then type `/memories help` in the chat."""


@click.command()
@click.argument("host", type=HOSTS, default="lm-studio", metavar="[HOST]")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, and accept every offer.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("--remove", is_flag=True, help="Take out all that setup added. No memory is deleted.")
@click.pass_context
def setup(context: click.Context, host: str, yes: bool, dry_run: bool, remove: bool) -> None:
    """Set up LM Studio, or print another program's configuration.

    HOST is lm-studio (the default), open-webui, dsh, codex or claude-code.
    """
    from backstory.doors.setup import clients, steps
    from backstory.doors.setup.launch import Launch
    from backstory.doors.setup.lm_studio import LMStudio

    server, profile = context.with_resource(backstory.Memory()), context.find_root().params["profile"]
    home, launch = server.profile(profile).home, Launch(server.home.root, server.settings, profile)
    if host in clients.CLIENTS:
        if remove:
            raise click.UsageError(f"Setup changes nothing in {host}. Delete the lines that you added there.")
        click.echo(clients.CLIENTS[host](launch, home), nl=False)
        return
    app = LMStudio.find()
    if remove:
        plan = list(steps.removing(app, home, server.home))
    else:
        plan = list(steps.installing(app, home, launch, lambda path: context.invoke(importing.import_path, path=path)))
    if not plan:
        click.echo("There is nothing to remove." if remove else f"LM Studio is already set up.\n{READY}")
        return
    click.echo("Setup will:")
    for step in plan:
        click.echo(f"  - {step.summary}{' (optional)' if step.offer else ''}")
    if dry_run:
        return
    if not yes:
        click.confirm("Go on?", default=True, abort=True)
        plan = [step for step in plan if not step.offer or click.confirm(f"{step.summary}?", default=True)]
    memories = home.folder(home.settings.memories_dir)
    done = [_carry_out(step) for step in plan]
    if not all(done):
        raise BackstoryError("Setup is not complete. Put that right and run it again; it skips what is done.")
    folders = [home.root, *([] if memories.is_relative_to(home.root) else [memories])]
    click.echo(f"Your memories are still in {' and '.join(map(str, folders))}." if remove else READY)


def _carry_out(step: "Step") -> bool:
    try:
        step.run()
    except (BackstoryError, OSError) as error:
        click.echo(f"Failed: {step.summary}. {explain(error)}", err=True)
        return False
    click.echo(f"Done: {step.summary}.")
    return True


@click.command()
@json_option
def start(as_json: bool) -> None:
    """Serve in the background, unless a server is running."""
    from backstory.doors.setup import background

    with backstory.Memory() as memory:
        url = background.start(memory.home)
        show({"url": url, "token": memory.settings.token}, as_json, [f"Backstory is running at {url}/"])


@click.command()
def stop() -> None:
    """Stop the server that `start` or the LM Studio plugin started."""
    from backstory.doors.setup import background

    with backstory.Memory() as memory:
        running = background.is_running(memory.home)
        background.stop(memory.home)
    click.echo("Stopped." if running else "No server is running in the background.")
