import pytest
from scripted import stored

from backstory import NotFound
from backstory.kinds.seeds import Seed

forgotten_first = pytest.mark.parametrize("forget", [False, True], ids=["in use", "forgotten"])


@forgotten_first
def test_a_purged_fact_leaves_no_copy_and_other_actions_can_still_be_undone(chat, model, memory, home, cli, forget):
    [saved] = memory.remember("User hideout: Zanzibar")
    memory.remember("User tea: green")
    model.replies = ["Your hideout is Zanzibar. Pack a hat."]
    chat(chat="1").say("Where is my hideout?")
    if forget:
        chat().say("forget: hideout")
    assert "zanzibar" in stored(home).lower()
    cli("purge", saved.fact.id, input="n\n", status=1)
    cli("purge", saved.fact.id, "--yes")
    assert "zanzibar" not in stored(home).lower()
    assert memory.chats.load("1").messages[1].content == "Pack a hat."
    assert memory.undo().summary == "Remember User tea: green"
    assert memory.facts.all() == []


@forgotten_first
def test_a_purged_chat_leaves_no_copy(chat, model, memory, home, forget):
    secret = chat(chat="1", chat_name="Zanzibar plans")
    secret.say("My secret hideout is on Zanzibar.")
    secret.say("remember chat: Boat: Zanzibar ferry")
    model.replies = ["They hide on Zanzibar."]
    secret.say("/compact")
    model.replies = ["You said Zanzibar. Islands make a good hideout for anyone who likes sand."]
    chat(chat="2").say("Where is my secret hideout?")
    if forget:
        memory.forget("chat:1")
    memory.purge("chat:1")
    assert "zanzibar" not in (stored(home) + str(list(home.rglob("*")))).lower()
    assert memory.chats.load("2").messages[1].content == "Islands make a good hideout for anyone who likes sand."
    del secret.headers["x-backstory-chat-name"]
    secret.say("Go on.")
    assert "zanzibar" not in stored(home).lower()


def test_one_message_can_be_purged(archive, memory, home):
    archive("c", "My hideout is on Zanzibar.", "Noted.", "My tea is green.")
    memory.purge("chat:c#1")
    assert "zanzibar" not in stored(home).lower()
    assert [message.content for message in memory.chats.load("c").messages] == ["Noted.", "My tea is green."]


@forgotten_first
@pytest.mark.parametrize("id", ["seed:trips/island.json", "note:island.md"])
def test_a_purged_file_leaves_no_earlier_version(memory, home, chat, cli, id, forget):
    for text in ("Zanzibar first", "Zanzibar again"):
        with memory.home.change("", "Write") as change:
            if id.startswith("seed"):
                memory.seeds.add("trips/island.json", [Seed("", "", "Where?", text)], change)
            else:
                memory.notes.write_note("Island", text, change, [])
    chat(seeds="trips/*").say("Hello")
    assert memory.search("Zanzibar")[0].id == id
    if forget:
        memory.forget(id)
    memory.purge(id)
    assert "zanzibar" not in stored(home).lower()


def test_what_the_user_said_elsewhere_is_named_and_kept(archive, memory):
    archive("c", "I flew to Zanzibar.")
    [saved] = memory.remember("User hideout: Zanzibar")
    assert memory.purge(saved.fact.id).mentions == ["chat:c#1"]
    with pytest.raises(NotFound):
        memory.purge(saved.fact.id)


def test_a_purged_chat_takes_the_replies_that_repeat_what_was_learned_from_it(archive, chat, model, memory, home):
    archive("c", "I keep quokkas.")
    model.replies = ['{"1": ["User keeps quokkas", "years"]}', "You keep quokkas. Good morning!"]
    memory.learning.run()
    chat(chat="2").say("hi")
    memory.purge("chat:c")
    assert "quokka" not in stored(home)
    assert memory.chats.load("2").messages[1].content == "Good morning!"


def test_a_purged_fact_leaves_the_summaries_and_transcripts_of_the_chats_that_had_it(chat, model, memory, home):
    talk = chat(chat="1")
    talk.say("remember: my hideout is Zanzibar")
    model.replies = ["It is Zanzibar. Pack a hat.", "They hide on Zanzibar. They need a hat.", "On Zanzibar. A hat."]
    talk.say("Where is my hideout?")
    talk.say("/compact")
    talk.say("/compact")
    memory.purge(memory.facts.all()[0].id)
    assert "zanzibar" not in stored(home).lower()
    assert all(text in stored(home / "compactions") for text in ("Pack a hat.", "They need a hat."))


@forgotten_first
def test_a_backup_does_not_bring_back_what_was_purged(chat, model, memory, home, cli, tmp_path, forget):
    [saved] = memory.remember("User boat: Zanzibar")
    model.replies = ["Your boat is Zanzibar. Sail safely."]
    chat(chat="kept").say("What is my boat called?")
    secret = chat(chat="1")
    secret.say("My secret hideout is on Zanzibar.")
    secret.say("save memory as a/b")
    secret.say("remember chat: Code: Zanzibar")
    model.replies = ["They hide on Zanzibar."]
    secret.say("/compact")
    cli("memorize", "N", "A map of Zanzibar.")
    memory.export(tmp_path / "backup.zip")
    for id in ("chat:1", "seed:a/b.json", "note:n.md", saved.fact.id):
        if forget:
            assert f"purge {id}" in cli("forget", id)
        memory.purge(id)
    memory.import_chats(tmp_path / "backup.zip")
    assert "zanzibar" not in stored(home).lower()
    assert [message.content for message in memory.chats.load("kept").messages][1:] == ["Sail safely."]


def test_a_purged_message_leaves_its_chats_summary_and_transcript(chat, model, memory, home):
    talk = chat(chat="1")
    talk.say("My hideout is on Zanzibar. It is green.")
    talk.say("My tea is green.")
    model.replies = ["They hide on Zanzibar. Their tea is green."]
    talk.say("/compact")
    memory.purge("chat:1#1")
    assert [text in stored(home) for text in ("Zanzibar", "It is green", "My tea is", "Their tea is")] == [0, 0, 1, 1]


@pytest.mark.parametrize("id", ["chat:room#7", "chat:room#7#1"])
def test_a_chat_with_a_hash_in_its_id_is_purged_like_any_other(archive, memory, home, id):
    archive("room#7", "My hideout is on Zanzibar.", "Noted.")
    memory.purge(id)
    assert "zanzibar" not in stored(home).lower()
