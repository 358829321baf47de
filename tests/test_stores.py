"""What a release has stored, every later one opens whole."""

import json
import shutil
from pathlib import Path

import pytest
from scripted import stored

STORES = Path(__file__).with_name("stores")


@pytest.fixture(params=["0.1.0"])
def home(home, request):
    return shutil.copytree(STORES / request.param, home)


def test_every_kind_is_read_and_found(memory):
    assert [fact.text for fact in memory.facts.visible()] == ["User city: Lyon"]
    assert [message.content for message in memory.chats.load("herbs").messages] == ["Which herbs like shade?", "Mint."]
    assert memory.seeds.load("garden/herbs.json")[0].output == "Mint."
    assert "Water at dusk." in memory.read("note:watering.md")
    assert [item.text for item in memory.learned.items()] == ["User keeps bees"]
    assert {hit.kind for word in ("Lyon", "mint", "dusk", "bees") for hit in memory.search(word)} == {
        *("fact", "chat", "seed", "note", "learned")
    }
    assert (memory.status().problems, memory.search("zeppelin")) == ([], [])
    assert memory.profile("second").facts.visible()[0].text == "User tea: green"


def test_the_history_can_still_be_undone(memory):
    assert "chat:gone" in memory.forgotten
    memory.undo()
    assert "walrus" in memory.read("chat:gone")


def test_a_chat_without_a_header_goes_on_with_its_state(chat, model, home):
    talk = chat()
    talk.messages = json.loads((home / "client.json").read_bytes())
    talk.say("Where were we?")
    assert [word in model.added for word in ("Bed: north wall", "garden/herbs.json", "They plan a garden.")] == [
        True
    ] * 3


def test_an_earlier_releases_index_does_not_keep_what_is_purged(memory, home):
    (home / "index").mkdir()
    (home / "index/index-3.db").write_bytes(b"User city: Lyon")
    memory.purge(memory.facts.visible()[0].id)
    assert "Lyon" not in stored(home / "index")
