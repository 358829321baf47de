import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pathvalidate import is_valid_filename
from scripted import eventually

from backstory import BackstoryError, Memory
from backstory.doors.http.server import Server
from backstory.kinds.seeds import Seed


def seed(ask, output, date="2026-03-04T08:15:00.000Z"):
    return {"date": date, "root_input": ask, "direct_input": ask, "output": output}


def put(home, name, value):
    path = home / "memories" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
    return path


def outputs(home):
    files = (home / "memories").glob("*/*.json")
    return {f"{p.parent.name}/{p.stem}": [item["output"] for item in json.loads(p.read_bytes())] for p in files}


@pytest.fixture
def talk(chat, model):
    """A chat whose replies are A to E."""
    model.replies, talk = list("ABCDE"), chat()
    for topic in ("herbs", "cats", "tides", "chess", "bread"):
        talk.say(f"Tell me something about {topic}, please.")
    return talk


@pytest.fixture
def shelf(home):
    put(home, "cats/diet.json", [seed("My cat refuses her food. What now?", "Warm the tuna to tempt her appetite.")])
    put(home, "cats/toys.json", seed("Which toys last?", "Sisal mice."))
    put(home, "travel/porto.json", [seed("Where to stay in Porto?", "In Ribeira, by the river.")])


@pytest.mark.parametrize(
    ("command", "file", "saved"),
    [
        ("save memory 4; category cats; name diet", "cats/diet", "D"),
        ("Save Memory; name diet; category cats.", "cats/diet", "E"),
        ("svmem2to5,catgry a,nme b", "a/b", "BCDE"),
        ("store mmry msg4. the category is apple. the memory name is pie", "apple/pie", "D"),
        ("persist mem messages 1 thruogh 2, categoy a, nmae b", "a/b", "AB"),
        ("save memory #4; category: a; name: b", "a/b", "D"),
        ("save memories 2 to 3 category a name b", "a/b", "BC"),
        ("save memory 2-5; category a; name v1.2 notes", "a/v1.2 notes", "BCDE"),
        ("save memory 2 to message 3; category a; name pet name ideas", "a/pet name ideas", "BC"),
        ("save last memory to category a, name diet, part 2, please", "a/diet, part 2", "E"),
        ("remember memory 1 as 猫/食事", "猫/食事", "A"),
        ("/memories save 3; category ../a; name E:\\plans: May", "a/Eplans May", "C"),
    ],
)
def test_every_spelling_saves(talk, model, home, command, file, saved):
    assert "Saved" in talk.say(command)
    assert outputs(home) == {file: list(saved)}
    assert len(model.requests) == 5


@pytest.mark.parametrize(
    "text",
    [
        "How do I save memory 16 GB at a time?",
        "save memory 16 GB by closing tabs",
        "Save memory. How is that done in Python?",
        "store memory name lookups in a hash?",
        "find the memory leak in this code",
        "get the memory of this process",
        "get config/package.json",
        "Recall a happy memory about your childhood",
        "Look at my memory: 16 GB, is that enough?",
        "tomas",
    ],
)
def test_an_ordinary_message_is_no_command(chat, shelf, text):
    assert chat().say(text) == "Reply 1."


def test_a_seed_is_what_the_old_plugin_writes(chat, model, home, memory):
    memory.home.configure({"number_replies": True})
    model.replies, talk = ["Lyon.", "Start with a raised bed of herbs.", "<think>hm</think>Mint."], chat()
    for text in ("Which city is France's third largest?", "Help me plan a herb garden", "Which herbs like shade?"):
        talk.say(text)
    talk.say("save memory; category garden; name herbs")
    text = (home / "memories/garden/herbs.json").read_text(encoding="utf-8")
    date = json.loads(text)[0]["date"]
    assert len(date) == len("2026-03-04T08:15:00.000Z")
    expected = seed("Which herbs like shade?", "Mint.", date) | {"root_input": "Help me plan a herb garden"}
    assert text == json.dumps([expected], indent=2)


def test_saving_appends_once_and_skips_commands(talk, home):
    put(home, "Cats/Diet.json", seed("old", "Z") | {"extra": 1})
    talk.say("/memories list")
    talk.say("One more thing, please.")
    assert "**7** One more thing" in talk.say("/memories messages")
    talk.say("save memory 5 to 7; category cats; name diet")
    assert "2 were there already" in talk.say("save memory 4 to 7; category cats; name diet.json")
    assert outputs(home) == {"Cats/Diet": ["Z", "E", "Reply 6.", "D"]}
    assert json.loads((home / "memories/Cats/Diet.json").read_bytes())[0]["extra"] == 1
    assert "No reply of the model has that number" in talk.say("save memory 6; category a; name b")


def test_what_is_missing_is_asked_for_in_that_chat_only(talk, chat, model, home, shelf, memory):
    assert "suggestions: cats, travel" in talk.say("save memory 2")
    assert chat().say("category pets") == "Reply 6."
    assert "Which name?" in talk.say("category pets")
    with Memory(home, port=0) as restarted, Server(restarted).in_background() as url:
        talk.url, first_url = url, talk.url
        talk.say("facts")
    talk.url = first_url
    assert [item.output for item in memory.seeds.load("pets/facts.json")] == ["B"]
    talk.say("Thanks")
    assert "pets" not in str(model.messages[-3:])


@pytest.mark.parametrize("ending", ["exit save memory", "What is the weather like?", "thanks", "Elaborate"])
def test_a_pending_save_ends(talk, home, ending):
    talk.say("save memory 2; category a")
    talk.say(ending)
    assert talk.say("name b").startswith("Reply")
    assert outputs(home) == {}


@pytest.mark.parametrize("stream", [False, True])
def test_numbers_are_added_to_prose_only_and_never_sent_back(chat, model, memory, stream):
    memory.home.configure({"number_replies": True})
    call = {"index": 0, "id": "1", "function": {"name": "f", "arguments": "{}"}}
    model.replies, talk = ["A", '{"a": 1}', "B", {"content": "C", "tool_calls": [call]}], chat(stream=stream)
    assert [talk.say(text) for text in "wxyz"] == ["A\n\n***message 1***", '{"a": 1}', "B\n\n***message 3***", "C"]
    assert "message" not in model.prompt


def test_a_seed_stays_until_it_is_removed(chat, model, shelf, archive):
    archive("source", "My cat refuses her food. What now?", "Warm the tuna to tempt her appetite.")
    talk = chat()
    assert "Did you mean `cats/diet.json`" in talk.say("/memories inject cats/deit")
    talk.say("/memories inject cats/*.json")
    for text in ("Hello", "How do I tempt my cat to eat?"):
        talk.say(text)
        assert "[cats/diet.json, saved 2026-03-04]" in model.messages[0]["content"]
        assert model.prompt.count("tuna") == 1
    talk.say("/memories remove cats/diet")
    talk.say("What tempts the appetite of my cat?")
    assert ("tuna" in model.prompt, "Sisal" in model.prompt) == (False, True)
    talk.say("/memories undo")
    talk.say("Again")
    assert "tuna" in model.prompt


def test_a_header_carries_a_selection(chat, model, shelf):
    talk = chat(seeds="cats/diet.json (2 KB), travel/*, cats/none")
    assert "Nothing is saved as “cats/none”" in talk.say("Hello")
    assert talk.say("Hello again") == "Reply 2."
    assert ("tuna" in model.added, "Ribeira" in model.added) == (True, True)
    talk.headers["x-backstory-seeds"] = '["travel/porto"]'
    talk.say("And now?")
    assert ("tuna" in model.added, "Ribeira" in model.added) == (False, True)


def test_seeds_past_the_budget_are_cut_to_the_most_relevant(chat, model, home):
    model.load(2048)
    animals = ["otter", "heron", "badger", "lynx", "gecko", "bison", "stoat", "raven"]
    put(home, "zoo/all.json", [seed(f"What does the {name} eat?", f"The {name} eats well. " * 50) for name in animals])
    talk = chat()
    assert "cut to the most relevant" in talk.say("/memories inject zoo/all")
    assert "of 8 exchanges" in talk.say("Tell me about the otter")
    assert "The otter eats" in model.added
    assert talk.say("And the badger?") == "Reply 2."
    assert "The badger eats" in model.added
    assert 2048 < len(model.added) <= 4096


def test_a_summary_is_made_once_and_kept_until_the_file_changes(chat, model, home, shelf):
    model.respond = lambda body: "Gist." if "Summarise" in body["messages"][-1]["content"] else "Hello."
    options = {"seeds": "cats/diet", "options": '{"summarize_seeds": true}'}
    for expected in (2, 3):
        chat(**options).say("Hi")
        assert (len(model.requests), "Gist." in model.added, "tuna" in model.added) == (expected, True, False)
    put(home, "cats/diet.json", [seed("New", "text")])
    chat(**options).say("Hi")
    assert len(model.requests) == 5


def test_deleting_a_category_asks_first_and_can_be_undone(chat, home, shelf, memory):
    talk = chat()
    assert "Reply `yes`" in talk.say("/memories delete cats/*.json")
    talk.say("no")
    talk.say("/memories delete travel/porto")
    talk.say("/memories delete cats")
    assert memory.seeds.all() == ["cats/diet.json", "cats/toys.json"]
    talk.say("yes")
    assert list((home / "memories").iterdir()) == []
    talk.say("/memories undo")
    talk.say("/memories undo")
    assert len(memory.seeds.all()) == 3


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("/memories table", "diet toys porto"),
        ("/memories table Cats", "diet toys"),
        ("/memories table s-z", "porto"),
        ("tomaj", "diet toys"),
        ("TOM_R-Z", "porto"),
        ("show the tble of mems a to i", "diet toys"),
        ("tomjr", ""),
    ],
)
def test_the_table_needs_no_model(chat, model, shelf, command, shown):
    table = chat().say(command)
    assert [name for name in ("diet", "toys", "porto") if f"{name}.json" in table] == shown.split()
    assert model.requests == []


def test_the_plugins_table_is_used_and_its_compactions_can_be_injected(chat, home, shelf, memory, model):
    size = (home / "memories/cats/toys.json").stat().st_size / 1024
    entry = {"fileSizeKB": size, "fileName": "cats/toys.json", "keywords": "play, hunting", "summary": "On toys."}
    put(home, "TOM_R-Z.json", [entry, entry | {"fileName": "gone/file.json"}])
    put(home, "compactions/TOC_Collections.json", [{"date_created_group": "2026-03-04"}])
    put(home, "compactions/TOC_Seeds/Plans_c1_p1.json", [seed("Which paint?", "Ochre.")])
    rows, total = memory.seeds.table()
    assert (total, rows[1].keywords, rows[1].summary) == (3, ["play", "hunting"], "On toys.")
    talk = chat()
    assert "Plans_c1_p1.json" in talk.say("list the compaction seeds")
    talk.say("fetch compaction Plans_c1_p1.json")
    talk.say("Hello")
    assert "Ochre" in model.added


def test_the_model_may_describe_files_when_idle(url, memory, model, home):
    put(home, "cats/toys.json", seed("Which toys last?", "Sisal mice."))
    model.respond = lambda body: '{"summary": "Durable toys for cats.", "keywords": ["sisal"]}'
    memory.home.configure({"describe_seeds": True})
    memory.idle.wake()
    assert eventually(lambda: memory.seeds.row("cats/toys.json").summary == "Durable toys for cats.")


@pytest.mark.parametrize(
    "command", ["find the memory about the cat that wouldn't eat", "/memories find fussy eater kitten"]
)
def test_fuzzy_recall_needs_no_model(chat, model, shelf, command):
    assert "1. `seed:cats/diet.json` (2026-03-04) My cat refuses her food." in chat().say(command)
    assert model.requests == []


def test_a_corrupt_file_is_named_left_alone_and_hides_no_other(talk, home, shelf, model):
    path = put(home, "cats/broken.json", '[{"output": ')
    assert "cats/broken.json is corrupt" in talk.say("save memory 1; category cats; name broken")
    table = talk.say("/memories table cats")
    assert ("cats/broken.json is corrupt" in table, "cats/toys.json" in table) == (True, True)
    talk.say("/memories inject cats/*")
    assert "cats/broken.json is corrupt" in talk.say("Hello")
    assert "Sisal" in model.added
    assert path.read_text(encoding="utf-8") == '[{"output": '


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*[st.text() | st.sampled_from(["..", "CON", "nul.txt", "a*b", "é" * 300, "compactions", ".a"])] * 2)
def test_any_name_is_refused_or_legal_and_reads_back(memory, category, name):
    try:
        file = memory.seeds.name_for(category, name)
    except BackstoryError:
        return
    with memory.home.change(None) as change:
        memory.seeds.add(file, [Seed("", "", "a", name)], change)
    assert [is_valid_filename(part, platform="Windows") for part in file.split("/")] == [True, True]
    assert file in memory.seeds.all()
    assert memory.read(f"seed:{file}")


def test_the_command_line_does_the_same(cli, archive, chat, model, home):
    archive("c", "Which herbs like shade?", "Mint.", "And sun?", "Thyme.")
    assert [reply["text"] for reply in cli("messages", "chat:c", "--json")] == ["Mint.", "Thyme."]
    cli("save", "c", "1-2", "--category", "garden", "--name", "herbs")
    assert [(row["name"], row["seeds"]) for row in cli("table", "--json")] == [("garden/herbs.json", 2)]
    cli("inject", "7", "garden/herbs")
    chat(chat="7").say("Hello")
    assert "Thyme" in model.added
    assert cli("remove", "7") == "Removed garden/herbs.json.\n"
    cli("delete", "garden/*", input="n\n", status=1)
    cli("delete", "garden/*", "--yes")
    assert outputs(home) == {}
    cli("undo")
    assert outputs(home) == {"garden/herbs": ["Mint.", "Thyme."]}


def test_a_save_that_cannot_be_read_never_reaches_the_model(talk, home):
    assert "Not saved: Give one reply or one range" in talk.say("save memory 1 and 3; category a; name b")


def test_a_corrupt_table_of_the_old_plugin_is_named_and_left_as_it_is(memory, archive):
    archive("c", "What do cats eat?", "Meat.")
    memory.save("c", "cats", "diet")
    (table := memory.seeds.folder / "TOM_A-I.json").write_bytes(b'[{"fileName": "cats/di')
    memory.library.rescan()
    [problem] = memory.status().problems
    assert "TOM_A-I.json is not a table of memories" in problem
    assert [row.summary for row in memory.seeds.table()[0]] == ["What do cats eat? → Meat."]
    assert table.read_bytes() == b'[{"fileName": "cats/di'
