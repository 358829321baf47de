"""What was learned stays in step with its chat and with the user's facts."""

import pytest


@pytest.fixture
def talk(chat, model, memory):
    talk = chat(chat="c")
    talk.say("I live in Lyon.")
    model.replies = ['["User lives in Lyon"]']
    memory.learning.run()
    talk.say("Thanks for that.")
    talk.say("That is all.")
    return talk


def learned(memory):
    return [item.text for item in memory.learned.items()]


def test_an_item_leaves_and_returns_with_its_chats_record(talk, memory):
    talk.say("/memories off")
    assert learned(memory) == []
    talk.say("/memories on")
    assert learned(memory) == ["User lives in Lyon"]


@pytest.mark.parametrize("id", ["chat:c", "chat:c#1"])
def test_an_item_leaves_and_returns_each_time_that_its_source_is_forgotten(talk, memory, id):
    for _ in range(2):
        memory.forget(id)
        assert (learned(memory), memory.search("Lyon", ["learned"])) == ([], [])
        memory.undo()
        assert learned(memory) == ["User lives in Lyon"]


def test_a_fact_typed_into_an_empty_file_outranks_an_item(talk, memory):
    memory.forget(memory.remember("A: b")[0].fact.id)
    assert learned(memory) == ["User lives in Lyon"]
    (memory.facts.folder / "global.md").write_text("User city: Paris\n", encoding="utf-8")
    assert learned(memory) == []
