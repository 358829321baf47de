"""Ways in which prompts, summaries and archived chats have gone wrong in other memory tools."""

import pytest
from scripted import stored


@pytest.fixture(autouse=True)
def keywords_only(memory):
    memory.home.configure({"embedder": "none"})


@pytest.fixture
def talk(chat):
    talk = chat(system="Be brief.", chat="c")
    for text in ("First.", "Second.", "Third."):
        talk.say(text)
    return talk


def test_a_summary_is_stored_and_used_without_its_reasoning(talk, model, home):
    model.replies = ["<think>maybe a ferret</think>They counted to three."]
    assert "ferret" not in talk.say("/compact")
    talk.say("Fourth.")
    assert "They counted to three." in model.added
    assert "ferret" not in stored(home) + model.prompt


def test_a_model_that_only_reasons_leaves_the_earlier_summarys_files_as_they_were(talk, model, home):
    model.replies = ["They counted to three."]
    talk.say("/compact")
    before = {path: path.read_bytes() for path in (home / "compactions").iterdir()}
    talk.say("Fourth.")
    model.respond = lambda body: "<think>maybe a ferret</think>"
    assert "No summary was made" in talk.say("/compact")
    assert {path: path.read_bytes() for path in before} == before
    [transcript] = set((home / "compactions").iterdir()) - set(before)
    assert "Fourth." in transcript.read_text(encoding="utf-8")


def test_a_question_about_reasoning_tags_is_sent_and_stored_as_it_was_written(chat, memory, model):
    question = "Why does `<think>` end with `</think>`, and what is `<|channel|>`?"
    model.replies = ["well</think>They are markers."]
    chat(chat="c").say(question)
    assert model.prompt == question
    assert [message.content for message in memory.chats.load("c").messages] == [question, "They are markers."]


def test_a_fact_saved_elsewhere_in_mid_chat_arrives_without_a_change_to_earlier_messages(chat, model, cli):
    cli("remember", "User tea: oolong")
    talk = chat(system="Be brief.")
    talk.say("First.")
    first = model.messages
    cli("remember", "User shoe size: 43")
    talk.say("Second.")
    assert model.messages[: len(first)] == first
    assert [message["role"] for message in model.messages] == ["system", "user", "assistant", "user"]
    assert "User shoe size: 43" in model.messages[-1]["content"]


def test_spaces_whose_names_start_alike_share_nothing_in_either_direction(chat, model):
    suppliers = {"mill": "Okafor", "mill2": "Lindqvist"}
    for space, name in suppliers.items():
        chat(space=space).say(f"Our flour supplier is {name}.")
    for space, name in suppliers.items():
        chat(space=space).say("Who is our flour supplier?")
        assert [other for other in suppliers.values() if other in model.prompt] == [name]
