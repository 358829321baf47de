"""How another program runs Backstory, or reaches it."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backstory.base.settings import Settings

# An app's PATH is not the shell's, so the interpreter is named in full. -P keeps out modules in the app's folder.
PYTHON = (sys.executable, "-P", "-m")


def local_url(host: str, port: int | None) -> str:
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


@dataclass(frozen=True)
class Launch:
    home: Path
    settings: Settings
    """The server's, and so not a profile's."""
    profile: str

    @property
    def url(self) -> str:
        return local_url(self.settings.host, self.settings.port)

    @property
    def for_plugin(self) -> dict[str, Any]:
        return {"url": self.url, "command": [*PYTHON, "backstory"], "home": str(self.home), "profile": self.profile}

    @property
    def for_mcp(self) -> dict[str, Any]:
        command, *arguments = *PYTHON, "backstory", *(["--profile", self.profile] if self.profile else []), "mcp"
        return {"command": command, "args": arguments, "env": {"BACKSTORY_HOME": str(self.home)}}
