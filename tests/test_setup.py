import json
import os
import shlex
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from fake_lm_studio import conversation, install_app, move_in, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import Chat, http
from servers import free_port

from backstory import Memory
from backstory.doors.setup import background
from backstory.doors.setup.lm_studio import LMStudio

OTHERS = {"theme": "dark", "mcpServers": {"météo": {"command": "weather", "env": {"KEY": "k-123"}}}}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # So that no real `lms` is found.
    return move_in(tmp_path / "Zoë's home", monkeypatch)


@pytest.fixture
def app(user, model):
    home = install_app(user / ".lmstudio", model.server_port)
    write(home / "mcp.json", json.dumps(OTHERS, indent=4, ensure_ascii=False) + "\n")
    return home


@pytest.fixture
def history(app, user):
    write(app / "conversations" / "1.conversation.json", conversation("Herbs", "Which herbs like shade?", "Chervil."))
    write(app / "memories" / "global.md", "- User city: Ghent\n")
    write(user / "Documents" / "Playbook" / "bread.md", "Sourdough needs a night.\n")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def config(home):
    return tomllib.loads((home / "config.toml").read_text(encoding="utf-8"))


def servers(app):
    return json.loads((app / "mcp.json").read_bytes())["mcpServers"]


def test_setup_installs_the_plugin_adds_the_mcp_entry_and_brings_the_history_in(cli, app, history, home, model):
    cli("setup", "--yes")
    plugin = app / "extensions" / "plugins" / "backstory" / "backstory"
    installation = json.loads((plugin / "src" / "installation.json").read_bytes())
    assert (installation["command"][0], installation["home"]) == (sys.executable, str(home))
    ours = {"command": sys.executable, "args": ["-P", "-m", "backstory", "mcp"], "env": {"BACKSTORY_HOME": str(home)}}
    assert servers(app) == OTHERS["mcpServers"] | {"backstory": ours}
    assert (config(home)["upstream"], config(home)["follow"]) == (model.url, [str(app / "conversations")])
    for word, kind in [("chervil", "chat"), ("Ghent", "fact"), ("sourdough", "note")]:
        assert [hit["kind"] for hit in cli("search", word, "--json")] == [kind]
    assert not any(b"k-123" in content for content in files(home).values())


def test_a_second_run_changes_nothing(cli, app, history, user, home):
    cli("setup", "--yes")
    before = files(user), config(home)
    assert "already set up" in cli("setup")
    assert (files(user), config(home)) == before


def test_a_dry_run_and_a_no_show_the_plan_and_change_nothing(cli, app, history, user, home):
    before = files(user)
    for output in (cli("setup", "--dry-run"), cli("setup", input="n\n", status=1)):
        assert all(part in output for part in ("Install the plugin", "mcp.json", "memories", "Playbook", "Import"))
    assert (files(user), files(home)) == (before, {})


def test_each_offer_can_be_declined(cli, app, history, user, home, model):
    cli("setup", input="y\nn\ny\nn\n")
    assert config(home) == {"upstream": model.url, "note_dirs": [str(user / "Documents" / "Playbook"), "notes"]}


def test_removing_leaves_lm_studio_as_it_was_and_keeps_the_users_own_settings(cli, app, history, user, home):
    before = files(user)
    write(home / "config.toml", "# Mine\nrecall_tokens = 300\n")
    cli("setup", "--yes")
    with Memory() as memory:
        memory.home.configure({"follow": [*memory.settings.follow, "~/other"], "upstream": "http://127.0.0.1:9/v1"})
    assert str(app / "memories") in cli("setup", "--remove", "--yes")
    assert files(user) == before
    assert config(home) == {"recall_tokens": 300, "follow": ["~/other"], "upstream": "http://127.0.0.1:9/v1"}
    assert [hit["kind"] for hit in cli("search", "chervil", "--json")] == ["chat"]
    assert cli("setup", "--remove") == "There is nothing to remove.\n"


def test_memories_and_notes_that_backstory_already_has_are_not_hidden(cli, app, history, home, user):
    cli("remember", "User pet: a tortoise")
    write(home / "notes" / "tea.md", "Oolong.\n")
    cli("setup", "--yes")
    assert all(fact in cli("facts") for fact in ("tortoise", "Ghent"))
    assert config(home)["note_dirs"] == ["notes", str(user / "Documents" / "Playbook")]


@pytest.mark.parametrize("pointer", [None, "{}", "\ufeff{}\r\n"])
def test_an_old_or_moved_home_folder_is_found(cli, user, model, pointer):
    app = install_app(user / ("Big disk é" if pointer else ".cache/lm-studio"), model.server_port)
    if pointer:
        write(user / ".lmstudio-home-pointer", pointer.format(app))
    cli("setup", "--yes")
    assert list(servers(app)) == ["backstory"]


def test_without_lm_studio_setup_says_where_it_looked(cli, user):
    assert f"there is no {user / '.lmstudio'}" in cli("setup", "--yes", status=1)
    assert files(user) == {}


def test_with_the_app_closed_the_rest_is_done_and_a_second_run_finishes(cli, app):
    closed = write(app / "closed", "")
    assert "LM Studio must be running" in cli("setup", "--yes", status=1)
    assert "backstory" in servers(app)
    closed.unlink()
    assert cli("setup", "--yes").count("Done:") == 1


def test_a_changed_port_installs_the_plugin_again_and_keeps_what_the_user_added_to_the_entry(cli, app, monkeypatch):
    cli("setup", "--yes")
    entry = servers(app)["backstory"] | {"timeout": 5}
    write(app / "mcp.json", {"mcpServers": {"backstory": entry | {"command": "old"}}})
    monkeypatch.setenv("BACKSTORY_PORT", "4321")
    assert "Done: Install the plugin" in cli("setup", "--yes")
    assert servers(app)["backstory"] == entry


@pytest.mark.parametrize("content", ['{"mcpServers": {},}', "[]", '{"mcpServers": []}'])
def test_a_broken_mcp_file_is_named_and_left_alone(cli, app, content):
    file = write(app / "mcp.json", content)
    assert f"{file} is not" in cli("setup", "--yes", status=1)
    assert file.read_text(encoding="utf-8") == content


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(min_codepoint=32, exclude_categories=["C"])),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(values, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_the_rest_of_the_mcp_file_survives_however_it_was_saved(tmp_path, value, encoding, escaped):
    app, document = LMStudio(tmp_path), {"other": value, "mcpServers": {"theirs": value}}
    app.mcp_file.write_text(json.dumps(document, ensure_ascii=escaped, indent=1), encoding=encoding, newline="\r\n")
    app.set_mcp_entry({"command": "python"})
    app.set_mcp_entry(None)
    assert json.loads(app.mcp_file.read_bytes()) == document


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_mcp_file_keeps_its_line_ends(cli, app, line_end):
    before = (json.dumps(OTHERS, indent=2, ensure_ascii=False) + "\n").encode().replace(b"\n", line_end)
    (app / "mcp.json").write_bytes(before)
    cli("setup", "--yes")
    cli("setup", "--remove", "--yes")
    assert (app / "mcp.json").read_bytes() == before


def test_open_webuis_headers_separate_its_chats_users_and_tasks(cli, url, model, memory):
    output = cli("setup", "open-webui")
    assert "URL: http://127.0.0.1:1235/v1" in output
    template = output[output.index("{\n") : output.index("\n}") + 2]
    for task, said in [("", "Hello"), ("title_generation", "Name this")]:
        filled = template.replace("{{CHAT_ID}}", "c1").replace("{{USER_ID}}", "u1").replace("{{TASK}}", task)
        Chat(url, headers=json.loads(filled)).say(said)
    assert [message.content for message in memory.profile("u1").chats.load("c1").messages] == ["Hello", "Reply 1."]


def test_the_agents_configurations_parse_and_name_this_installation(cli, user, home):
    arguments = ["-P", "-m", "backstory", "--profile", "Zoë B", "mcp"]
    server = {"command": sys.executable, "args": arguments, "env": {"BACKSTORY_HOME": str(home)}}
    codex, dsh, claude = (
        cli("--profile", "Zoë B", "setup", host).split("\n\n# ") for host in ("codex", "dsh", "claude-code")
    )
    assert tomllib.loads(codex[0])["mcp_servers"] == {"backstory": server}
    provider = yaml.safe_load(f"#{dsh[1]}")["llm-pi-ai"]["providers"]["backstory"]
    assert provider["baseURL"] == "http://127.0.0.1:1235/profile/Zo%C3%AB%20B/v1"
    assert yaml.safe_load(f"#{dsh[2]}")[1]["insert"][0]["config"].items() >= server.items()
    if os.name != "nt":
        assert shlex.split(claude[0], comments=True)[-8:] == ["--", sys.executable, *arguments]
    folders = [tomllib.loads(f"#{parts[-1]}")["follow"] for parts in (codex, dsh, claude)]
    assert folders == [[str(user / path)] for path in (".codex/sessions", ".dsh/sessions", ".claude/projects")]
    assert files(user) == {}


def test_servers_started_at_once_become_one_which_removing_stops(cli, app, home):
    write(home / "config.toml", f"port = {(port := free_port())}")
    with Memory() as memory, ThreadPoolExecutor() as pool:
        try:
            assert set(pool.map(background.start, [memory.home] * 2)) == {url := f"http://127.0.0.1:{port}"}
            assert cli("start", "--json") == {"url": url, "token": ""}
            assert http.get(f"{url}/health").is_success
            assert "Done: Stop the server" in cli("setup", "--remove", "--yes")
        finally:
            assert cli("stop") == "No server is running in the background.\n"
