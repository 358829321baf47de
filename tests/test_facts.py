import pytest

from backstory import BackstoryError, Place


def lines(home, name="global.md"):
    return (home / "memories" / name).read_text(encoding="utf-8").splitlines()


def write(home, name, data):
    (home / "memories").mkdir(exist_ok=True)
    (home / "memories" / name).write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize(
    ("said", "stored"),
    [
        ("Your name is Güzel, and my name is Yusuf", ["AI Name: Güzel", "User name: Yusuf"]),
        ("my favourite colour is green.", ["User favourite colour: green"]),
        ("My city: Lyon", ["User city: Lyon"]),
        ("I’m allergic to peanuts and I live in Porto", ["User allergy: peanuts", "User city: Porto"]),
        ("I prefer metric units", ["User prefers metric units"]),
        ("I usually study with my cat", ["User usually studies with the user's cat"]),
        ("you should call my bluff", ["AI should call the user's bluff"]),
        ("I don't eat meat", ["User doesn't eat meat"]),
        ("My sister is visiting", ["User's sister is visiting"]),
        ('The motto is "I serve"', ['The motto is "I serve"']),
        ("Motto: my way", ["Motto: my way"]),
        ("A: 1\r\n\r\nB: 2", ["A: 1", "B: 2"]),
        ("- I like tea\n- Deadline: Friday", ["User likes tea", "Deadline: Friday"]),
        ("I told Sam: never again", ["User told Sam: never again"]),
        ("one thought\non two lines", ["one thought on two lines"]),
    ],
)
def test_perspective_is_translated_without_a_model(memory, home, said, stored):
    memory.remember(said)
    assert lines(home) == stored


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ("City: Ghent", "city : Porto", False),
        ("Favourite language: Go", "Favourite language: C", False),
        ("Site: https://a.example", "Site: https://b.example", False),
        ("User allergy: nuts", "User allergy: bees", True),
        ("Languages spoken: Czech", "Languages spoken: Welsh", True),
        ("I speak Czech", "I speak Welsh", True),
        ("my dog's name is Rex", "my dog's name is Max", True),
        ("https://a.example", "https://b.example", True),
        ("Standup at 9:30", "Standup at 9:45 on Fridays", True),
        ("C:\\work is mine", "C:\\play is too", True),
    ],
)
def test_a_label_replaces_unless_it_holds_several_values_or_is_none(memory, home, first, second, both):
    memory.remember(first)
    [saved] = memory.remember(second)
    assert (len(lines(home)), len(saved.replaced)) == ((2, 0) if both else (1, 1))
    assert lines(home)[-1] == saved.fact.text


def test_a_line_is_never_stored_twice(memory, home):
    for text in ("User pet: Rex", "user PET:  rex.", "likes tea", "Likes tea"):
        memory.remember(text)
    assert lines(home) == ["User pet: Rex", "likes tea"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_any_editor_is_read_and_keeps_its_lines(memory, home, encoding):
    write(home, "global.md", "User drink: café crème  \r\n\r\nUser city: Besançon".encode(encoding))
    memory.remember("User city: Lyon")
    assert [fact.text for fact in memory.facts.visible()] == ["User drink: café crème", "User city: Lyon"]


def test_the_receipt_comes_first_and_the_model_carries_on(chat, model):
    talk = chat(stream=True)
    talk.say("remember global: City: Ghent")
    receipt, reply = talk.say("Remember Global: City: Porto").split("\n\n")
    assert "“City: Porto”, replacing “City: Ghent”" in receipt
    assert reply == "Reply 2."
    talk.say("Thanks")
    assert "Ghent" not in model.prompt
    assert "Backstory" not in model.prompt
    assert [message["content"] for message in model.messages[1:]] == ["City: Porto", "Reply 2.", "Thanks"]


def test_a_fact_is_on_disk_before_the_model_is_called(chat, model, home):
    model.respond = lambda body: f"On disk: {lines(home, '7_unnamed.md')}"
    assert chat(chat="7").say("remember chat: Budget: 400").endswith("On disk: ['Budget: 400']")


def test_a_receipt_stays_out_of_json_output(chat, model):
    model.replies = ["{}"]
    assert chat().say("remember global: A: b", response_format={"type": "json_object"}) == "{}"


@pytest.mark.parametrize(
    ("answer", "file", "line"),
    [
        ('Sure! ```{"label": "bin day", "scope": "global"}```', "global.md", "Bin day: bins go out on Monday"),
        ('{"label": "City", "scope": "chat"}', "7_unnamed.md", "bins go out on Monday"),
        ('{"label": "a\\nb: c", "scope": "global"}', "7_unnamed.md", "bins go out on Monday"),
        ("I cannot help with that.", "7_unnamed.md", "bins go out on Monday"),
        ((500, {}), "7_unnamed.md", "bins go out on Monday"),
    ],
)
def test_the_model_may_file_a_fact_but_a_bad_answer_changes_nothing(chat, model, memory, home, answer, file, line):
    memory.remember("City: Lyon")
    model.replies, talk = [answer], chat(chat="7")
    talk.say("remember: bins go out on Monday")
    assert lines(home, file)[-1] == line
    talk.say("/memories undo")
    assert [fact.text for fact in memory.facts.all()] == ["City: Lyon"]


def test_a_chats_fact_overrides_a_global_one_in_that_chat_only(chat, model, memory):
    memory.remember("User city: Lyon")
    talk = chat()
    talk.say("remember chat: User city: Oslo")
    assert "1. User city: Lyon (global, overridden)\n2. User city: Oslo (chat)" in talk.say("/memories list")
    talk.say("Which city is mine?")
    assert ("Oslo" in model.added, "Lyon" in model.added) == (True, False)
    chat().say("Which city do I live in?")
    assert ("Oslo" in model.added, "Lyon" in model.added) == (False, True)


def test_an_edit_in_an_editor_applies_on_the_next_turn(chat, model, home):
    write(home, "global.md", "User city: Lyon\n")
    talk = chat()
    talk.say("Hello")
    write(home, "global.md", "User city: Porto\n")
    talk.say("And now?")
    assert ("Porto" in model.prompt, "Lyon" in model.prompt) == (True, False)


def test_legacy_files_are_read_and_gathered_under_the_chats_name(chat, model, home):
    write(home, "17.md", "Tone: dry\nTopic: bees\n")
    write(home, "17_unnamed.md", "Topic: bees\nHive: two\n")
    write(home, "170_other.md", "Secret: elsewhere\n")
    talk = chat(chat="17")
    talk.say("remember chat: Queen: marked")
    chat(chat="17", chat_name="Bees: a/b  plan?").say("Hello")
    assert sorted(path.name for path in (home / "memories").iterdir()) == ["170_other.md", "17_Bees-a-b-plan.md"]
    assert lines(home, "17_Bees-a-b-plan.md") == ["Tone: dry", "Topic: bees", "Hive: two", "Queen: marked"]
    assert "elsewhere" not in model.prompt
    talk.say("/memories undo")
    assert lines(home, "17_Bees-a-b-plan.md") == ["Tone: dry", "Topic: bees", "Hive: two"]


@pytest.mark.parametrize("id", ["../x", "global", "a_b", "CON", "space.a", "é" * 300])
def test_any_chat_id_gets_a_file_of_its_own_inside_the_folder(memory, home, id):
    memory.remember("A: b", "chat", Place(id))
    assert [len(memory.facts.visible(Place(chat))) for chat in (id, "a", None)] == [1, 0, 0]
    assert len(list((home / "memories").iterdir())) == 1


def test_forget_takes_a_label_a_number_or_words(chat, memory):
    for text in ("User city: Lyon", "User pet: Rex", "User pet: Tom", "User pet: Zed", "likes green tea"):
        memory.remember(text)
    talk = chat()
    assert "Forgot “User city: Lyon”" in talk.say("forget: user city")
    assert "Forgot “likes green tea”" in talk.say("FORGET: tea")
    assert "none was removed" in talk.say("forget: pet")
    assert "Forgot “User pet: Rex”" in talk.say("forget: 1")
    assert "Forgot “User pet: Tom”" in talk.say("forget: 2")
    assert "No fact matches" in talk.say("forget: walrus")
    assert "no number 9" in talk.say("forget: 9")
    assert [fact.text for fact in memory.facts.all()] == ["User pet: Zed"]


def test_undo_takes_back_ones_own_last_action_and_keeps_those_of_others(chat, memory, home):
    memory.remember("City: Ghent")
    first, second = chat(), chat()
    first.say("remember global: City: Porto")
    second.say("remember global: Tea: green")
    assert "Undid “Remember City: Porto”" in first.say("/memories undo")
    assert lines(home) == ["City: Ghent", "Tea: green"]
    assert "nothing to undo" in first.say("/memories undo")
    memory.undo()
    assert lines(home) == ["Tea: green"]


def test_facts_past_their_budget_are_still_recalled_and_status_says_so(chat, model, home):
    filler = "".join(f"Shelf {n}: holds the box of spare parts with the number {n}\n" for n in range(200))
    write(home, "global.md", "Blood type: AB negative\n" + filler)
    talk = chat()
    talk.say("What is my blood type?")
    assert "AB negative" in model.messages[-1]["content"]
    assert len(model.added) <= 4096
    assert "of 201 fit their budget" in talk.say("/memories status")


@pytest.mark.parametrize(
    ("setting", "fact", "excerpt"),
    [("inject_facts", False, True), ("inject_excerpts", True, False), ("auto_inject", False, False)],
)
def test_settings_turn_injection_off(chat, model, memory, archive, setting, fact, excerpt):
    memory.remember("User parrot: Kiwi")
    archive("c", "My parrot can whistle a tango.")
    memory.home.configure({setting: False})
    chat().say("What can my parrot whistle?")
    assert ("Kiwi" in model.prompt, "tango" in model.prompt) == (fact, excerpt)


def test_what_cannot_be_a_fact_is_refused_with_the_reason(memory):
    for arguments, reason in [((" ",), "empty"), (("x" * 10_001,), "10,000"), (("a", "chat"), "No chat is known")]:
        with pytest.raises(BackstoryError, match=reason):
            memory.remember(*arguments)


@pytest.mark.parametrize(
    "said",
    [
        "I'm Greek",
        "call me when the build is done",
        "my name is spelled with one s",
        "my wife is pregnant",
        "my job is stressful",
    ],
)
def test_news_never_takes_the_place_of_a_value(memory, said):
    memory.remember("my name is Yusuf, my wife is Anna and I work as a nurse")
    assert [saved.replaced for saved in memory.remember(said)] == [[]]
    assert [fact.label for fact in memory.facts.all()] == ["User name", "User wife", "User job", ""]


@pytest.mark.parametrize("headers", [{}, {"chat": "1"}])
@pytest.mark.parametrize("command", ["/memories undo", "forget: 1"])
def test_regenerating_a_command_removes_nothing_more(chat, memory, headers, command):
    talk = chat(**headers)
    for text in ("remember global: A: b", "remember global: C: d", command):
        talk.say(text)
    talk.regenerate()
    talk.regenerate()
    assert len(memory.facts.all()) == 1


def test_a_command_works_when_the_client_starts_the_reply_or_it_looks_like_a_task(chat, memory):
    talk = chat()
    talk.messages = [{"role": "user", "content": "remember global: A: b"}, {"role": "assistant", "content": "Sure"}]
    talk.go_on()
    chat().say("remember global: Rule: give a title to this chat")
    assert len(memory.facts.all()) == 2


def test_forget_matches_whole_words_only(chat, memory):
    memory.remember("User medication: insulin")
    assert "No fact matches" in chat().say("forget: cat")


def test_hand_written_markdown_keeps_its_meaning(memory, home):
    write(home, "global.md", "- AI Tone: dry\n**Bot name:** Max\n1. User job: nurse\n")
    assert [saved.text for saved in memory.remember("User job: pilot")[0].replaced] == ["1. User job: nurse"]
    assert [fact.text for fact in memory.facts.visible(Place(space="story"))] == ["User job: pilot"]


def test_the_history_of_new_facts_holds_no_copy_of_their_file_and_undoes_each(memory):
    for number in range(30):
        memory.remember(f"Label {number}: {'long ' * 100}")
    file = memory.facts.folder / "global.md"
    lines = file.read_bytes().splitlines(keepends=True)
    assert sum(path.stat().st_size for path in memory.home.history.folder.iterdir()) < 3 * file.stat().st_size
    for number in range(29, 0, -1):
        memory.undo()
        assert file.read_bytes() == b"".join(lines[:number])
