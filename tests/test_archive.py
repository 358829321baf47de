import pytest
from scripted import stored

from backstory import BackstoryError

with_and_without_header = pytest.mark.parametrize("headers", [{}, {"chat": "1"}], ids=["no header", "header"])


def kept(memory):
    """The messages of each chat."""
    chats = (memory.chats.load(entry.stem) for entry in memory.chats.folder.glob("*.jsonl"))
    return sorted(texts for chat in chats if (texts := [message.content for message in chat.messages]))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>perhaps a cat</think>Tuesday.", ["Tuesday."]),
        ("hmm</think>Tuesday.", ["Tuesday."]),
        ("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Tuesday.", ["Tuesday."]),
        ({"content": "Tuesday.", "reasoning_content": "perhaps a cat"}, ["Tuesday."]),
        ("It ends with `</think>`.", ["It ends with `</think>`."]),
        (
            "```\nx.split('</think>')\n```\nUse <thinking> tags.",
            ["```\nx.split('</think>')\n```\nUse <thinking> tags."],
        ),
        ("One.<think>hm</think> Two.", ["One. Two."]),
        ("<think>let me see", []),
    ],
)
def test_reasoning_is_not_stored(chat, model, memory, reply, answer):
    model.replies = [reply]
    chat(stream=True).say("What is </think> for?")
    assert kept(memory) == [["What is </think> for?", *answer]]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("key {} here", "sk-proj-" + "a1B2" * 8),
        ("use {}", "ghp_" + "x9" * 18),
        ("id {}", "AKIA" + "Q7" * 8),
        ("Authorization: Bearer {}", "abcdef0123456789abcdef"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEowIBAAKCAQ"),
        ("DB_PASSWORD={}", "swordfish"),
        ('password = "{}"', "correct horse"),
        ('{{"api_key": "{}"}}', "q1w2e3r4"),
        ("password: {}", "swordfish"),
        ("my password is {}", "hunter22"),
        ("https://api.example/v1?key={}", "AbC123dEf456GhI789"),
        ("**Password:** {}", "mdSecret12"),
        ("login --password {}", "Hunter2222"),
        ("mysql -u root -p{}", "S3cretPw9"),
        ("curl -u admin:{} localhost", "Adm1nPw77"),
        ("<password>{}</password>", "Xml5ecret1"),
        ("define('DB_PASSWORD', '{}')", "wpSecret1"),
        ("CREATE USER a WITH PASSWORD '{}'", "sqlSecret1"),
        ("DB_PASS={}", "swordfish"),
        ("postgres://ana:{}@db/shop", "p4ss@word"),
        ("https://a.example/?access_token={}&page=2", "zz99yy88"),
    ],
)
def test_secrets_are_not_stored(chat, model, home, memory, text, secret):
    model.replies = [text.format(secret)]
    chat().say(text.format(secret))
    assert secret in model.prompt
    assert "[secret]" in kept(memory)[0][0]
    assert secret not in stored(home)


def test_code_and_talk_about_secrets_stay(archive, memory):
    texts = [
        "token = get_token()",
        'password = os.environ["PASSWORD"]',
        "login(password=password, api_key=settings.api_key)",
        "def check(password: str, token: Optional[str] = None):",
        "max_tokens = 4096",
        "token = base64.b64encode",
        "fields = ['password', 'email']",
        "The ski pass is €450. The secret is 200°C. Price per token: 0.002",
        "First pass: proofread",
        "It starts with -----BEGIN OPENSSH PRIVATE KEY----- but ssh refuses it.",
        "PASSWORD=${DB_PASSWORD}",
        "My password is too short. The secret is patience.",
        "See http://localhost:8080/a and the task-management-and-planning-tool",
    ]
    archive("c", *texts)
    assert kept(memory) == [texts]


@with_and_without_header
def test_only_the_branch_that_the_user_kept_is_recalled(chat, model, memory, headers):
    model.replies, talk = ["A", "B", "C", "D", "E", "F"], chat(**headers)
    talk.say("My dog is called Rex.")
    talk.regenerate()
    assert model.added == ""
    talk.say("He is four.")
    talk.regenerate()
    talk.say("He likes sticks.")
    talk.edit(2, "He is five.")
    assert kept(memory) == [["My dog is called Rex.", "B", "He is five.", "F"]]


@with_and_without_header
def test_going_back_to_an_earlier_reply_brings_it_back(chat, model, memory, headers):
    model.replies, talk = ["A", "B", "C", "D"], chat(**headers)
    talk.say("one")
    talk.say("two")
    talk.regenerate()
    talk.messages[-1]["content"] = "B"
    talk.say("three")
    assert kept(memory) == [["one", "A", "two", "B", "three", "D"]]


@with_and_without_header
def test_a_reply_that_the_user_edited_replaces_ours(chat, model, memory, headers):
    model.replies, talk = ["A", "B"], chat(**headers)
    talk.say("one")
    talk.messages[-1]["content"] = "Better"
    talk.say("two")
    assert kept(memory) == [["one", "Better", "two", "B"]]


@with_and_without_header
def test_a_sliding_window_stays_one_chat_and_gets_back_what_slid_out(chat, model, memory, headers):
    talk = chat(**headers)
    talk.say("remember chat: Codename: Heron")
    for text in ("My parrot Kiwi can whistle a tango.", "Nice day.", "Indeed.", "What can my parrot whistle?"):
        del talk.messages[:-2]
        talk.say(text)
    assert ("Heron" in model.added, "tango" in model.added) == (True, True)
    assert [len(texts) for texts in kept(memory)] == [8]


def test_a_program_that_sends_no_history_has_every_exchange_kept(chat, memory):
    for text in ("The boiler was serviced today.", "Our cat came home."):
        chat(chat="1").say(text)
    assert [len(texts) for texts in kept(memory)] == [4]


def test_a_history_that_began_elsewhere_is_archived_once(chat, memory):
    talk = chat()
    talk.messages = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "A"}]
    talk.say("two")
    talk.say("three")
    assert kept(memory) == [["one", "A", "two", "Reply 1.", "three", "Reply 2."]]


@pytest.mark.parametrize("seen", [True, False], ids=["opened through us", "opened elsewhere"])
def test_a_new_chat_with_the_same_opening_inherits_nothing(chat, model, memory, seen):
    model.respond, first, second = lambda body: "Hello!", chat(), chat()
    first.say("hi")
    first.say("remember chat: Codename: Heron")
    first.say("/memories off")
    if seen:
        second.say("hi")
    second.messages = first.messages[:2]
    second.say("What is the codename of my zeppelin?")
    assert "Heron" not in model.prompt
    assert memory.search("zeppelin")
    first.say("And the codename of my submarine?")
    assert "Heron" in model.added
    assert memory.search("submarine") == []


@with_and_without_header
def test_off_takes_the_whole_chat_off_the_record_until_on(chat, memory, home, headers):
    talk = chat(**headers)
    talk.say("My parrot can whistle a tango.")
    talk.say("/memories off")
    talk.say("I buried the zeppelin.")
    assert (memory.search("parrot"), kept(memory)) == ([], [])
    talk.say("/memories on")
    talk.say("Back again.")
    assert kept(memory) == [["My parrot can whistle a tango.", "Reply 1.", "Back again.", "Reply 3."]]
    assert "zeppelin" not in stored(home)


def test_a_setting_pauses_all_recording(chat, memory, home):
    memory.home.configure({"record": False})
    talk = chat()
    talk.say("I buried the zeppelin.")
    memory.home.configure({"record": None})
    talk.say("Back again.")
    assert kept(memory) == [["Back again.", "Reply 2."]]


def test_an_edit_from_before_a_command_takes_the_earlier_turns_with_it(chat, model, memory):
    talk = chat()
    talk.say("I was diagnosed with narcolepsy.")
    talk.say("My budget is 9000 euros.")
    talk.say("remember chat: Doctor: Meier")
    talk.edit(2, "My budget is 900 euros.")
    talk.regenerate()
    assert ("9000" in model.prompt, "Meier" in model.prompt) == (False, False)
    assert kept(memory) == [["I was diagnosed with narcolepsy.", "Reply 1.", "My budget is 900 euros.", "Reply 5."]]
    talk.say("/memories off")
    assert memory.search("narcolepsy") == []


def test_a_lone_task_under_a_chats_header_sets_nothing_aside(chat, memory):
    talk = chat(chat="1")
    talk.say("one")
    talk.say("two")
    chat(chat="1").say("Suggest three follow-up questions.")
    assert kept(memory)[0][:4] == ["one", "Reply 1.", "two", "Reply 2."]
    talk.say("three")
    assert kept(memory) == [["one", "Reply 1.", "two", "Reply 2.", "three", "Reply 4."]]


def test_an_edit_stays_in_its_own_chat_when_another_opened_alike(chat, memory):
    first, second = chat(), chat()
    for talk, texts in [(first, ["A mail abuot rent."]), (second, ["one", "two"])]:
        for text in ("/memories space work", *texts):
            talk.say(text)
    first.edit(1, "A mail about rent.")
    assert kept(memory) == [["A mail about rent.", "Reply 4."], ["one", "Reply 2.", "two", "Reply 3."]]


def test_undoing_on_takes_the_whole_chat_off_again(chat, memory):
    talk = chat()
    for text in ("one", "/memories off", "/memories on", "two", "/memories undo"):
        talk.say(text)
    assert kept(memory) == []
    talk.say("/memories undo")
    assert kept(memory) == [["one", "Reply 1.", "two", "Reply 2."]]


@with_and_without_header
@pytest.mark.parametrize("position", [0, 2])
def test_a_message_edited_in_place_replaces_the_old_one(chat, model, memory, headers, position):
    talk = chat(**headers)
    for text in ("My budget is 9000 euros.", "My budget stays at 9000 euros.", "That is all for now, I think."):
        talk.say(text)
    talk.messages[position]["content"] = "My budget is 900 euros."
    talk.say("What is my budget?")
    assert model.prompt.count("9000") == 1
    assert [sorted(texts) for texts in kept(memory)] == [sorted(message["content"] for message in talk.messages)]


def test_editing_what_was_said_off_the_record_keeps_it_off(chat, home):
    talk = chat()
    for text in ("/memories off", "I buried the zeppelin.", "/memories on", "Back again."):
        talk.say(text)
    talk.messages[2]["content"] = "I hid the zeppelin."
    talk.say("Go on.")
    assert "zeppelin" not in stored(home)


def test_chats_whose_ids_differ_only_in_case_are_not_mixed_on_a_disk_that_ignores_it(memory, archive, chat):
    archive("Work", "The first chat.")
    if not memory.chats.path("work").exists():
        memory.chats.path("Work").rename(memory.chats.path("work"))
    with pytest.raises(BackstoryError, match="cannot tell the chat id “work” from “Work”"):
        archive("work", "The second chat.")
    assert "cannot tell the chat id" in chat(chat="work").say("The third chat.")
    assert [message.content for message in memory.chats.load("work").messages] == ["The first chat."]


def test_a_line_cut_inside_a_character_spoils_neither_undo_nor_purge(memory, archive, home):
    archive("c", "Grüße aus Köln.", "Schön.")
    with memory.chats.path("c").open("ab") as file:
        file.write('{"type":"message","content":"ü'.encode()[:-1] + b"\n")
    archive("c", "Grüße aus Köln.", "Schön.", "Mein Geheimnis ist süß.")
    memory.undo()
    assert [message.content for message in memory.chats.load("c").messages] == ["Grüße aus Köln.", "Schön."]
    archive("c", "Grüße aus Köln.", "Schön.", "Mein Geheimnis ist süß.")
    memory.purge("chat:c#3")
    assert "Geheimnis" not in stored(home)
