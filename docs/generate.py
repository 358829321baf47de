"""Writes the reference pages from the code."""

import ast
import inspect
import itertools
import json
from pathlib import Path

import click

from backstory.base.settings import Settings
from backstory.doors.cli import backstory

SETTINGS = """# Settings

Settings are in `config.toml` in the home folder. `BACKSTORY_<NAME>` overrides one, and a flag overrides both. In a
variable, a list is separated by commas. Changes to the file apply at once, except `host`, `port` and `allowed_origins`.
A running server skips a setting that it cannot read, or all if the file is not TOML, and says so in its status.
A profile inherits all but the folders, and may have a `config.toml` of its own.

```toml
upstream = "http://127.0.0.1:11434/v1"
note_dirs = ["notes", "~/Documents/Vault"]
```
"""


def settings() -> str:
    source, defaults = inspect.getsource(Settings), Settings()
    lines, page = source.splitlines(), SETTINGS
    for field, description in itertools.pairwise(ast.parse(source).body[0].body):
        if isinstance(field, ast.AnnAssign):
            if (above := lines[field.lineno - 2].strip()).startswith("# "):
                page += f"\n#{above}\n\n| Name | Default | Meaning |\n|---|---|---|\n"
            name = field.target.id
            page += f"| `{name}` | `{json.dumps(getattr(defaults, name))}` | {description.value.value} |\n"
    return page


def command_line() -> str:
    root = click.Context(
        backstory, info_name="backstory", terminal_width=110, max_content_width=110, **backstory.context_settings
    )
    page = "# Command line\n\nA verb exits with 0 on success, also when it finds nothing.\n"
    page += f"\n```text\n{root.get_help()}\n```\n"
    for name, verb in sorted(backstory.commands.items()):
        page += f"\n## {name}\n\n```text\n{click.Context(verb, root, name).get_help()}\n```\n"
    return page


PAGES = {"settings.md": settings, "cli.md": command_line}

if __name__ == "__main__":
    for name, text in PAGES.items():
        Path(__file__).with_name(name).write_text(text(), encoding="utf-8", newline="\n")
