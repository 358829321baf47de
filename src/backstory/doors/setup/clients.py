"""The configuration that connects each program that setup does not change itself."""

import json
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import tomlkit
import yaml

from backstory.base.files import expanded
from backstory.base.home import Home
from backstory.doors.setup.launch import Launch


def _folder(variable: str, default: str) -> Path:
    return expanded(os.environ.get(variable) or Path.home() / default)


def _command(*words: object) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(word) for word in words])


def _key(launch: Launch) -> str:
    return f"the `token` in {launch.home / 'config.toml'}" if launch.settings.token else "any text"


def _following(home: Home, folder: Path) -> str:
    follow = tomlkit.dumps({"follow": list(dict.fromkeys([*home.settings.follow, str(folder)]))})
    return f"# To archive past and future sessions, set this in {home.config}\n{follow}"


def open_webui(launch: Launch, home: Home) -> str:
    headers = {
        "X-Backstory-Chat": "{{CHAT_ID}}",
        "X-Backstory-Profile": quote(launch.profile) or "{{USER_ID}}",
        "X-Backstory-Task": "{{TASK}}",
    }
    return f"""\
# Run `backstory start`. In Open WebUI's Admin Panel > Settings > Connections, add an OpenAI connection.
URL: {launch.url}/v1
Key: {_key(launch)}
Headers:
{json.dumps(headers, indent=2)}

# With {{{{USER_ID}}}}, each account has a memory of its own. If you are the only user, write default in its place
# to share one memory with your other programs.

# If Open WebUI runs in Docker, its URL is http://host.docker.internal:{launch.settings.port}/v1
# Set this in {launch.home / "config.toml"}, and on Linux also host = "0.0.0.0" and a token.
{tomlkit.dumps({"allowed_hosts": list(dict.fromkeys([*launch.settings.allowed_hosts, "host.docker.internal"]))})}"""


def dsh(launch: Launch, home: Home) -> str:
    folder = _folder("DSH_HOME", ".dsh")
    url = launch.url + (f"/profile/{quote(launch.profile, safe='')}" if launch.profile else "") + "/v1"
    provider = {"apiKeyEnv": "BACKSTORY_KEY", "api": "openai-completions", "baseURL": url, "models": [{"id": "MODEL"}]}
    server = {"serverName": "backstory", "transport": "stdio", **launch.for_mcp}
    patch = [
        {"id": "agent-default-model", "config": {"provider": "backstory", "model": "MODEL"}},
        {"insert": [{"id": "mcp-backstory", "name": "@deepseek-ai/dsh-mcp-client", "config": server}]},
    ]
    settings = {"llm-pi-ai": {"providers": {"backstory": provider}}}
    return f"""\
# Run `backstory start`, and set the variable BACKSTORY_KEY to {_key(launch)}.
# Write your model's id in place of MODEL. {url}/models lists them.

# Add to {folder / "settings.yaml"}
{yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)}
# Add to {folder / "cordis.patch.yml"}
{yaml.safe_dump(patch, sort_keys=False, allow_unicode=True)}
{_following(home, folder / "sessions")}"""


def codex(launch: Launch, home: Home) -> str:
    folder = _folder("CODEX_HOME", ".codex")
    return f"""\
# Add to {folder / "config.toml"}, the first setting above any [table].
# Without that one, Codex may begin its first turn before the tools are there.
{tomlkit.dumps({"mcp_optional_startup_grace_ms": 10_000, "mcp_servers": {"backstory": launch.for_mcp}})}
{_following(home, folder / "sessions")}"""


def claude_code(launch: Launch, home: Home) -> str:
    server = launch.for_mcp
    variables = [word for pair in server["env"].items() for word in ("--env", "=".join(pair))]
    add = _command("claude", "mcp", "add", *variables, "--scope", "user", "backstory", "--", server["command"])
    return f"""\
# Run
{add} {_command(*server["args"])}

{_following(home, _folder("CLAUDE_CONFIG_DIR", ".claude") / "projects")}"""


CLIENTS: dict[str, Callable[[Launch, Home], str]] = {
    "open-webui": open_webui,
    "dsh": dsh,
    "codex": codex,
    "claude-code": claude_code,
}
