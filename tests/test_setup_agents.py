"""Real coding agents, configured with exactly what setup prints. docs/clients.md says how to install them."""

import os
import shutil
import subprocess

import pytest
from fake_lm_studio import free_port, move_in, write

from backstory import Memory

pytestmark = pytest.mark.live


@pytest.fixture
def user(tmp_path, monkeypatch, home, model, cli):
    user = move_in(tmp_path / "user", monkeypatch)
    monkeypatch.chdir(write(user / "garden" / "plan.txt", "").parent)
    write(home / "config.toml", f'port = {free_port()}\nupstream = "{model.url}"\ndiscover = []\nembedder = "none"\n')
    yield user
    cli("stop")


def agent(name, *arguments, **variables):
    """It is given none of the user's own keys."""
    if not (program := shutil.which(name)):
        pytest.skip(f"{name} is not installed")
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT") if name in os.environ}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "encoding": "utf-8", "timeout": 120}
    return subprocess.run([program, *arguments], env=kept | variables, check=True, **options).stdout.strip()


def dialogue(memory):
    chats = [memory.chats.load(path.stem) for path in (memory.home.root / "chats").glob("*.jsonl")]
    return sorted([m.content for m in chat.messages if m.role != "tool" and m.content] for chat in chats)


def test_dsh_works_through_the_proxy_and_mcp_and_its_transcripts_import(user, cli, model, home, tmp_path):
    _, settings, patch, _ = cli("setup", "dsh").replace("MODEL", "m").split("\n\n")
    write(user / ".dsh" / "settings.yaml", settings)
    write(user / ".dsh" / "cordis.patch.yml", patch)

    def dsh(*arguments):
        return agent("dsh", "--profile", "headless", *arguments, BACKSTORY_KEY="none", DSH_TELEMETRY_DISABLED="1")

    assert "provider: backstory" in dsh("--dump-config")  # Its own default is in the cloud.
    saving = {"name": "mcp__backstory__remember", "arguments": '{"content": "User city: Łódź", "scope": "global"}'}
    script = [{"tool_calls": [{"index": 0, "id": "a", "type": "function", "function": saving}]}, "Saved.", "In Łódź."]
    model.respond = lambda body: script.pop(0) if body.get("tools") else "A title"
    model.load(32768)
    cli("start")

    assert dsh("I have moved to Łódź, please note that.") == "Saved."
    assert "User city: Łódź" in cli("facts")
    assert dsh("Where do I live?") == "In Łódź."
    assert "User city: Łódź" in [body for body in model.requests if body.get("tools")][-1]["messages"][0]["content"]
    assert "User city: Łódź" in dsh("/memories list")

    said = [["I have moved to Łódź, please note that.", "Saved."], ["Where do I live?", "In Łódź."]]
    with Memory(home) as memory, Memory(tmp_path / "fresh") as fresh:
        assert dialogue(memory) == said
        fresh.import_chats(user / ".dsh" / "sessions")
        assert dialogue(fresh) == said
        assert memory.import_chats(user / ".dsh" / "sessions").messages == 0
        assert dialogue(memory) == said
