import json
import os
from functools import partial

import pytest
from click.testing import CliRunner
from hypothesis import settings
from scripted import Chat, Model

from backstory import Memory
from backstory.base.embedder import embedder_for
from backstory.base.settings import Settings
from backstory.doors.cli import backstory
from backstory.doors.http.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def embedder():
    embedder_for(Settings()).fetch()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's own memories, settings or model servers."""
    for name in [name for name in os.environ if name.startswith("BACKSTORY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("BACKSTORY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BACKSTORY_DISCOVER", "[]")
    return tmp_path / "home"


@pytest.fixture
def model():
    server = Model()
    yield server
    server.stop()


@pytest.fixture
def memory(home, model):
    with Memory(home, upstream=model.url, port=0) as memory:
        yield memory


@pytest.fixture
def url(memory):
    with Server(memory).in_background() as url:
        yield url


@pytest.fixture
def chat(url):
    """Opens a new chat through the proxy."""
    return partial(Chat, url)


@pytest.fixture
def cli():
    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(backstory, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture
def archive(memory, tmp_path):
    """Imports one chat: the user and the assistant speak in turn."""

    def add(id, *texts, created="2026-03-04T08:15:00"):
        messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
        file = tmp_path / "chats.jsonl"
        file.write_text(json.dumps({"id": id, "created": created, "messages": messages}) + "\n", encoding="utf-8")
        memory.import_chats(file)

    return add
