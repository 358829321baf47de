import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import servers
from scripted import Chat, http

pytestmark = pytest.mark.package
PROJECT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job_the_page_and_has_the_plugin(tmp_path, monkeypatch, home, model, source):
    monkeypatch.chdir(tmp_path)
    builder = venv.EnvBuilder()
    builder.create(tmp_path / "venv")
    python, pip = builder.ensure_directories(tmp_path / "venv").env_exe, [sys.executable, "-m", "pip", "-q"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", PROJECT], check=True)
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{PROJECT.as_uri()}"
    subprocess.run([*pip, "--python", python, "install", "--no-compile", "--only-binary=:all:", target], check=True)
    with servers.backstory(model.url, home, python) as url:
        Chat(url).say("My parrot Kiwi can whistle a tango.")
        Chat(url).say("What can my parrot whistle?")
        assert "tango" in model.added
        assert "parrot" in http.get(f"{url}/chats").text
        assert "tango" in http.post(f"{url}/tools/recall", json={"query": "parrot"}).json()["text"]
    [plugin] = (tmp_path / "venv").rglob("backstory/lmstudio_plugin")
    assert json.loads((plugin / "manifest.json").read_bytes())["runner"] == "node"
    assert (plugin / "src/index.ts").is_file()
