"""Real coding agents, configured with exactly what setup prints. docs/clients.md says how to install them."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from fake_lm_studio import move_in, write
from scripted import eventually, sse
from servers import free_port

from backstory import Memory

pytestmark = pytest.mark.live


@pytest.fixture
def user(tmp_path, monkeypatch, home, model, cli):
    user = move_in(tmp_path / "user", monkeypatch)
    monkeypatch.chdir(write(user / "garden" / "AGENTS.md", "Always water the ferns first.").parent)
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


def confined(model):
    """Whatever an agent still wants from the internet ends at the scripted server."""
    return {"HTTPS_PROXY": model.url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}


def dialogue(memory):
    chats = [memory.chats.load(path.stem) for path in (memory.home.root / "chats").glob("*.jsonl")]
    return sorted([m.content for m in chat.messages if m.role != "tool" and m.content] for chat in chats)


@pytest.mark.parametrize("followed", [False, True])
def test_dsh_works_through_the_proxy_and_mcp_and_its_transcripts_import(user, cli, model, home, tmp_path, followed):
    _, settings, patch, follow = cli("setup", "dsh").replace("MODEL", "m").split("\n\n")
    if followed:
        write(home / "config.toml", (home / "config.toml").read_text(encoding="utf-8") + follow)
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

    if followed:
        seen = home / "state" / "imports" / "followed.json"
        eventually(lambda: seen.exists() and len(json.loads(seen.read_bytes())["files"]) == 3)
    said = [["I have moved to Łódź, please note that.", "Saved."], ["Where do I live?", "In Łódź."]]
    with Memory(home) as memory, Memory(tmp_path / "fresh") as fresh:
        assert dialogue(memory) == said
        fresh.import_chats(user / ".dsh" / "sessions")
        assert dialogue(fresh) == said
        assert memory.import_chats(user / ".dsh" / "sessions").messages == 0
        assert dialogue(memory) == said


OFFLINE_CODEX = """\
model = "m"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.local = {{ name = "local", base_url = "{url}" }}
"""


def test_codex_calls_the_mcp_tools_and_its_transcript_imports(user, cli, model, home):
    cli("remember", "User city: Łódź")
    server = cli("setup", "codex").split("\n\n# ")[0]
    write(user / ".codex" / "config.toml", OFFLINE_CODEX.format(url=model.url) + server)
    call = {"call_id": "a", "namespace": "mcp__backstory", "name": "recall", "arguments": '{"query": "city"}'}
    answer = {"role": "assistant", "content": [{"type": "output_text", "text": "In Łódź."}]}
    script, requests = [{"type": "function_call", **call}, {"type": "message", **answer}], []

    def respond(body):
        requests.append(body)
        item = {"type": "response.output_item.done", "item": script.pop(0)}
        return 200, b"".join(sse(item, {"type": "response.completed", "response": {"id": "r"}}))

    model.pages["/v1/responses"] = respond
    assert agent("codex", "exec", "--skip-git-repo-check", "Where do I live?", **confined(model)) == "In Łódź."
    assert "User city: Łódź" in json.dumps(requests[-1]["input"][-1], ensure_ascii=False)
    with Memory(home) as memory:
        memory.import_chats(user / ".codex" / "sessions")
        assert dialogue(memory) == [["Where do I live?", "In Łódź."]]


def test_claude_code_takes_the_printed_command(user, cli, model, home):
    offline = {"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", **confined(model)}
    agent(*shlex.split(cli("setup", "claude-code").splitlines()[1]), **offline)
    saved = agent("claude", "mcp", "get", "backstory", **offline)
    assert all(part in saved for part in ("User config", "-P -m backstory mcp", f"BACKSTORY_HOME={home}"))
