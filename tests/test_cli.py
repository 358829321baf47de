import os
import shutil
import subprocess
import sys

import pytest


def test_a_fact_is_saved_found_read_forgotten_and_brought_back(cli):
    assert "Saved for all chats" in cli("remember", "User city: Łódź")
    [hit] = cli("search", "lodz", "--json")
    assert (hit["kind"], hit["title"], hit["tags"]) == ("fact", "User city: Łódź", [])
    assert cli("read", hit["id"]) == "User city: Łódź\n"
    assert "Łódź" in cli("recall", "Which city do I live in?")
    cli("forget", hit["id"])
    assert (cli("search", "lodz", "--json"), cli("recall", "my city"), cli("facts", "--json")) == ([], "", [])
    cli("undo")
    assert "Łódź" in cli("facts")


def test_an_unknown_id_is_an_error_that_says_so(cli):
    assert "Nothing has the id “../x”" in cli("read", "../x", status=1)


def test_profiles_keep_apart(cli):
    cli("--profile", "ana", "remember", "A: b")
    assert [len(cli(*profile, "facts", "--json")) for profile in ([], ["--profile", "ana"])] == [0, 1]


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda index: next(index.glob("*.db")).write_bytes(b"junk" * 9999)])
def test_losing_the_index_loses_nothing(cli, home, damage):
    cli("remember", "User city: Lyon")
    assert cli("reindex") == "Indexed 1 items.\n"
    damage(home / "index")
    assert len(cli("search", "Lyon", "--json")) == 1


def test_doctor_names_the_server_and_any_unreadable_file(cli, home, model):
    (home / "chats").mkdir(parents=True)
    (home / "chats" / "odd.jsonl").write_text("nonsense", encoding="utf-8")
    report = cli("doctor", "--upstream", model.url)
    assert f"Model server: {model.url}" in report
    assert "odd.jsonl is not an archived chat" in report


def test_the_terminal_chat_remembers(cli, model):
    cli("chat", "--upstream", model.url, input="remember: my name is Yusuf\nMy parrot can whistle a tango.\n")
    assert "Reply 3." in cli("chat", "--upstream", model.url, input="What can my parrot whistle?\n/exit\n")
    assert ("Yusuf" in model.added, "tango" in model.added) == (True, True)


@pytest.mark.parametrize(
    ("config", "cause"),
    [("prot = 1", "Did you mean port?"), ('port = "many"', "port"), ("port = ", "not valid TOML")],
)
def test_a_bad_setting_is_named(cli, home, config, cause):
    home.mkdir()
    (home / "config.toml").write_text(config, encoding="utf-8")
    assert cause in cli("doctor", status=1)


def test_a_flag_overrides_a_variable_which_overrides_the_file(cli, home, monkeypatch, model):
    home.mkdir()
    (home / "config.toml").write_text('context_tokens = 111\nupstream = "unused"', encoding="utf-16")
    assert cli("doctor", "--json", "--upstream", model.url)["context"] == 111
    monkeypatch.setenv("BACKSTORY_CONTEXT_TOKENS", "222")
    monkeypatch.setenv("BACKSTORY_UPSTREAM", "unused")
    status = cli("doctor", "--json", "--upstream", model.url)
    assert (status["context"], status["server"]) == (222, model.url)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes; a user's folder is private there")
def test_the_home_folder_is_private(cli, home):
    cli("remember", "A: b")
    assert home.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("arguments", [["--help"], ["remember", "A: b"]])
def test_help_and_remember_load_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "backstory", *arguments]
    imports = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    assert [name for name in ("numpy", "onnxruntime", "httpx2", "pydantic", "starlette") if name in imports] == []


def test_chats_are_listed_with_the_ids_that_other_verbs_take(cli, archive):
    archive("old", "Which herbs like shade?", "Mint.", created="2025-01-01T10:00:00")
    archive("new", "Why is bread dense?", "A weak starter.")
    assert cli("chats") == "chat:new  2026-03-04  Why is bread dense?\nchat:old  2025-01-01  Which herbs like shade?\n"
    assert "Mint." in cli("messages", cli("chats", "--json")[1]["id"])


def test_a_space_is_listed_as_it_is_typed(cli):
    cli("remember", "--space", "my café", "Opens: at six")
    assert "(space my café)" in cli("facts")


def test_a_typo_in_the_settings_holds_back_no_other_change_in_a_running_program(memory, home):
    (config := home / "config.toml").write_text("learn = false\n", encoding="utf-8")
    assert not memory.settings.learn
    config.write_text("lern = false\nrecord = false\n", encoding="utf-8")
    assert (memory.settings.learn, memory.settings.record) == (False, False)
    assert "Did you mean learn?" in memory.home.faults[-1]
