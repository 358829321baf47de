import pytest
from scripted import Chat

ANECDOTE, QUESTION = "My parrot Kiwi can whistle a tango.", "What can my parrot whistle?"


def test_a_header_a_base_url_and_a_command_name_the_same_space(chat, url, model):
    talk = chat()
    talk.say(ANECDOTE)
    talk.say("/memories space Shop")
    for other, sees in [
        (chat(space="shop"), True),
        (Chat(f"{url}/space/shop"), True),
        (chat(space="shop2"), False),
        (chat(), False),
    ]:
        other.say(QUESTION)
        assert ("tango" in model.added) == sees
    talk.say("/memories undo")
    chat().say("Can my parrot whistle?")
    assert "tango" in model.added


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("You are Captain Mira, a pirate. Today is Monday.", "You are Captain Mira, a pirate. Today is Friday."),
        ("Write Seraphina's next reply in a fictional chat between Seraphina and Ana.",) * 2,
        ("You are Elara. You live in the forest and speak in riddles.",) * 2,
        ("You are the narrator of a noir story. It is 9:15.", "You are the narrator of a noir story. It is 10:30."),
        ("You are a grumpy wizard.",) * 2,
        ("You are Seraphina, a forest guardian who helps lost travellers.",) * 2,
        ("Seraphina is a kind elf who guards the forest.",) * 2,
        ('[character("Aria") species("elf")]',) * 2,
        ("Du bist Gandalf. Bleib in deiner Rolle.",) * 2,
    ],
)
def test_a_character_gets_a_space_of_its_own(chat, model, first, second):
    chat(system=first).say(ANECDOTE)
    for system, sees in [(None, False), ("You are Borin, a dwarf. Stay in character.", False), (second, True)]:
        chat(system=system).say(QUESTION)
        assert ("tango" in model.added) == sees


@pytest.mark.parametrize(
    "system",
    [
        "You are a helpful assistant. Today is 2026-03-04.",
        "You are Qwen, created by Alibaba Cloud.",
        "You are Ada, a senior Python developer.",
        "Answer briefly. Do not role-play.",
        "Act as a travel guide.",
        "You are Alex, a friendly nutritionist.",
        "You are Nova. Answer in British English.",
        "You are a ghost writer for my blog.",
        "You are a helpful AI. You can help with coding, roleplay and analysis.",
        "Your name is Max. Answer briefly.",
        "Name: Ana. Use metric units.",
    ],
)
def test_an_ordinary_prompt_stays_in_the_shared_space(chat, model, system):
    chat(system=system).say(ANECDOTE)
    chat().say(QUESTION)
    assert "tango" in model.added


def test_only_facts_about_the_user_cross_into_a_story_and_none_come_out(chat, model, memory):
    memory.remember("Your name is Güzel, and I am allergic to nuts")
    story = chat(system="You are Captain Mira, a pirate.")
    story.say("remember: my name is Redbeard and your ship is the Gull")
    chat(system="You are Captain Mira, a pirate.").say("What is your name?")
    assert [word in model.added for word in ("Güzel", "nuts", "Redbeard", "Gull")] == [False, True, True, True]
    chat().say("What is my name, and your ship?")
    assert [word in model.added for word in ("Güzel", "nuts", "Redbeard", "Gull")] == [True, True, False, False]


def test_a_coding_agents_working_folder_is_its_space(chat, model):
    chat(system="You are an agent. Your working directory is /src/shop.\nBe brief.").say(ANECDOTE)
    for other, sees in [(chat(), False), (chat(space="/src/shop"), True)]:
        other.say(QUESTION)
        assert ("tango" in model.added) == sees


def test_undoing_a_space_also_moves_what_was_said_since(chat, memory):
    talk = chat()
    for text in ("/memories space dragons", ANECDOTE, "/memories undo"):
        talk.say(text)
    assert "tango" in memory.recall(QUESTION).text
