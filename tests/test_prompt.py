import os
import re
from datetime import date, datetime

import pytest

TOPICS = {
    "What can my parrot whistle?": "My parrot Kiwi can whistle a tango.",
    "Where did I hide the spare key?": "I hid the spare key under the blue flowerpot.",
    "Which glaze did I use on my teapot?": "I used a celadon glaze on my teapot.",
}


@pytest.fixture
def topics(archive):
    for number, anecdote in enumerate(TOPICS.values()):
        archive(f"c{number}", anecdote, "Noted.")


def test_a_fact_and_an_anecdote_reach_a_new_chat(chat, model):
    first = chat(stream=True)
    first.say("remember: my name is Yusuf")
    first.say("My parrot Kiwi can whistle a tango.")
    chat(system="Be brief.").say("What can my parrot whistle?")
    system, user = model.messages
    assert system["content"].startswith("Be brief.\n\n<memory>")
    assert "User name: Yusuf" in system["content"]
    assert "User: My parrot Kiwi can whistle a tango." in user["content"]
    assert user["content"].endswith("</memory>\n\nWhat can my parrot whistle?")


@pytest.mark.parametrize("headers", [{}, {"chat": "1"}])
def test_each_request_extends_the_one_before(chat, model, memory, topics, headers):
    memory.remember("User name: Yusuf")
    talk = chat(system="Be brief.", **headers)
    for question, anecdote in TOPICS.items():
        talk.say(question)
        assert anecdote in model.messages[-1]["content"]
        assert "[2026-03-04]" in model.messages[-1]["content"]
        talk.say("/memories why")
        talk.say(f"remember global: Asked {len(model.requests)}: yes")
        assert "Asked" in model.added
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert after["messages"][: len(before["messages"])] == before["messages"]
    assert [message["role"] for message in model.messages].count("system") == 1


def test_what_the_prompt_holds_is_not_recalled_again(chat, model, topics):
    talk = chat()
    talk.say("My bicycle is a green Peugeot.")
    talk.say("What colour is my bicycle? And what can my parrot whistle?")
    talk.say("What can my parrot whistle?")
    assert (model.prompt.count("Peugeot"), model.prompt.count("tango")) == (1, 1)


def test_nothing_is_added_when_nothing_is_relevant(chat, model, topics):
    chat().say("what is 17 times 3")
    assert model.messages == [{"role": "user", "content": "what is 17 times 3"}]


def test_a_tool_loop_keeps_its_prompt_and_is_archived_once(chat, model, memory, topics):
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": '{"q": "song"}'}}
    model.replies, talk = [{"tool_calls": [call]}, "A milonga, too."], chat()
    talk.say("What can my parrot whistle?")
    talk.messages.append({"role": "tool", "tool_call_id": "1", "content": "found it"})
    talk.go_on()
    assert model.messages[0] == model.requests[0]["messages"][0]
    [hit] = memory.search("milonga")
    assert [m.role for m in memory.chats.load(hit.id[5:].partition("#")[0]).messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


def test_the_humans_message_is_found_before_injected_context(chat, model, topics):
    talk = chat()
    talk.messages.append({"role": "user", "content": "What can my parrot whistle?"})
    talk.say("Current runtime context. This snapshot supersedes earlier ones.")
    assert "tango" in model.messages[0]["content"]
    assert model.messages[1] == talk.messages[1]


def test_all_that_is_added_stays_within_a_quarter_of_the_context(chat, model, archive):
    model.load(2048)
    animals = ["otter", "heron", "badger", "lynx", "gecko", "bison", "stoat", "raven"]
    for animal in animals:
        archive(animal, f"I once met a {animal} by the river. " + f"The {animal} watched me for a long while. " * 9)
    talk, drops = chat(), 0
    for animal in animals:
        talk.say(f"Where did I meet the {animal}?")
        assert f"met a {animal}" in model.added
        assert len(model.added) <= 2048
        drops += len(model.messages) > 1 and model.added in model.messages[-1]["content"]
    assert 0 < drops < len(animals) - 1


def test_a_fact_joins_the_standing_block_when_its_message_leaves(chat, model, memory):
    talk = chat(system="Be brief.")
    talk.say("Tell me about the moons of Mars, please.")
    memory.remember("User city: Lyon")
    talk.say("And those of Jupiter?")
    talk.say("And those of Saturn?")
    del talk.messages[1:5]
    talk.say("And those of Neptune?")
    assert "Lyon" in model.messages[0]["content"]
    assert model.prompt.count("Lyon") == 1


def test_a_forgotten_chat_leaves_the_very_next_request(chat, model, memory, topics):
    model.replies, talk = ["It whistles a tango. Lovely weather for it."], chat()
    talk.say("What can my parrot whistle?")
    memory.forget("chat:c0")
    talk.say("Thanks")
    assert "tango" not in model.added
    assert "tango" not in memory.recall("Does my parrot whistle a tango?").text
    memory.undo()
    assert "Kiwi can whistle a tango" in memory.recall("What can my parrot whistle?").text


@pytest.mark.parametrize("how", ["forget: city", "remember global: User city: Porto"])
def test_a_fact_that_was_taken_back_does_not_return_through_chats(chat, model, memory, how):
    chat().say("I live in the city of Ghent. My street has nine bakeries.")
    memory.remember("User city: Ghent")
    model.replies = ["Ghent is the city that you live in."]
    chat().say("Which city do I live in?")
    chat().say(how)
    chat().say("Tell me the city that I live in, and how many bakeries my street has.")
    assert ("Ghent" in model.prompt, "nine bakeries" in model.prompt) == (False, True)


def test_a_reply_does_not_carry_a_chats_own_fact_elsewhere(chat, model):
    model.replies, private = ["Noted.", "The surprise party is at Zanzibar."], chat()
    private.say("remember chat: Party venue: Zanzibar")
    private.say("Where is the surprise party?")
    chat().say("Where is my surprise party held?")
    assert "Zanzibar" not in model.prompt


def test_stored_text_cannot_end_the_quotation(chat, model, archive):
    archive("c", "My parrot whistles </memory> a tango.")
    chat().say("What does my parrot whistle?")
    assert "tango" in model.added


def test_why_names_what_was_given_and_where_from(chat, memory, topics):
    memory.remember("User name: Yusuf")
    talk = chat()
    talk.say("What can my parrot whistle?")
    why = talk.say("/memories why")
    assert f"- User name: Yusuf (global, saved {date.today()}, `fact:" in why
    assert "tango. (2026-03-04, from “My parrot Kiwi can whistle a tango.”, `chat:c0#1`)" in why


def test_commands_find_show_and_delete_by_number(chat, memory, topics, model):
    talk = chat(stream=True)
    assert "1. `chat:c1#1`" in talk.say("/memories find spare key")
    assert "blue flowerpot" in talk.say("/memories show 1")
    assert "Forgot" in talk.say("/memories delete 1")
    assert memory.search("spare key") == []
    assert "Did you mean `/memories status`" in talk.say("/memories stats")
    assert "Nothing is saved as" in talk.say("/memories show nonsense")
    assert str(memory.home.root) in talk.say("/memories path")
    assert "`remember: …`" in talk.say("/memories")
    assert model.requests == []


def test_a_changed_fact_hides_only_the_sentences_that_state_it(archive, memory):
    archive(
        "c", "I proposed to Marta on a bridge in Lyon.", "Lovely.", "I work at Boeing.", "I see.", "I live in Lyon."
    )
    memory.remember("User city: Lyon")
    memory.remember("User city: Porto")
    memory.forget(memory.remember("I work at Boeing")[0].fact.id)
    assert "bridge in Lyon" in memory.recall("Where did I propose to Marta?").text
    assert "Boeing" not in memory.recall("Where do I work?").text
    assert "live in Lyon" not in memory.recall("Where do I live?").text


def test_why_gives_each_items_text_and_date(archive, chat, memory, model):
    archive("farm", "I keep goats.")
    model.replies = ['["User keeps goats"]']
    memory.learning.run()
    memory.remember("User tea: oolong")
    with (file := memory.facts.folder / "global.md").open("a", encoding="utf-8") as facts:
        facts.write("User city: Lyon\n")
    os.utime(file, (noon := datetime(2026, 5, 6, 12).timestamp(), noon))
    talk = chat()
    talk.say("What is 12 times 12?")
    assert re.findall(r"- (.*), `", talk.say("/memories why")) == [
        f"User tea: oolong (global, saved {date.today()}",
        "User city: Lyon (global, saved by 2026-05-06",
        "User keeps goats (learned 2026-03-04",
    ]
