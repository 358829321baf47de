"""What the tools do, through the plain JSON door."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import http

from backstory.base.index.vectors import Vectors
from backstory.kinds.kind import Place
from backstory.kinds.seeds import Seed

NAMES = ["recall", "read", "memorize", "rewrite", "forget", "remember", "browse"]


@pytest.fixture
def tool(url):
    def call(name, /, fails=False, by=(), **arguments):
        headers = {f"x-backstory-{key}": value for key, value in dict(by).items()}
        answer = http.post(f"{url}/tools/{name}", json=arguments, headers=headers).json()
        assert answer["error"] == fails, answer["text"]
        return answer["text"]

    return call


def ids(answer):
    return [hit["id"] for hit in json.loads(answer)] if answer.startswith("[") else []


def test_a_note_is_saved_found_read_edited_forgotten_and_brought_back(tool, memory):
    body = "Mint and chervil grow without sun."
    assert tool("memorize", title="Shade herbs", tags="garden, herbs", body=body) == "Saved note:shade-herbs.md"
    [hit] = json.loads(tool("recall", query="which herbs like shade"))
    assert 60 <= hit.pop("score") <= 100
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", hit.pop("date"))
    assert hit == {
        "id": "note:shade-herbs.md",
        "kind": "note",
        "title": "Shade herbs",
        "tags": ["garden", "herbs"],
        "excerpt": body,
    }
    tool("rewrite", filename="shade-herbs.md", oldText="Mint", newText="Sorrel")
    assert tool("read", filename="Shade herbs").endswith("---\n\nSorrel and chervil grow without sun.")
    tool("forget", filename=hit["id"])
    assert ids(tool("recall", query="shade herbs")) == []
    memory.undo()
    assert ids(tool("recall", query="sorrel")) == [hit["id"]]


@pytest.mark.parametrize("embedder_name", ["Xenova/all-MiniLM-L6-v2", "none"])
def test_results_are_few_and_nonsense_finds_nothing(tool, memory, embedder_name):
    memory.home.configure({"embedder": embedder_name})
    for number in range(7):
        tool("memorize", title=f"Bread {number}", body="The baker's oven is lit at four.")
    assert len(ids(tool("recall", query="baker's oven"))) == 5
    assert ids(tool("recall", query="baker's oven", kind="Skills")) == []
    assert tool("recall", query="vlorptak").startswith("Nothing found")
    memory.home.configure({"max_results": 2})
    assert len(ids(tool("recall", query="oven"))) == 2
    memory.home.configure({"min_score": 100})
    assert ids(tool("recall", query="oven")) == []


def test_only_one_call_waits_for_each_long_embedding_job(tool, monkeypatch):
    waits, waited = [], []
    monkeypatch.setattr(Vectors, "wait", lambda self, seconds: waits.append(seconds))
    for unembedded in (900, 500, 0, 900, 500):
        monkeypatch.setattr(Vectors, "waiting", lambda self, count=unembedded: count)
        tool("recall", query="herbs")
        waited.append(any(waits))
        waits.clear()
    assert waited == [True, False, False, True, False]


def test_a_recalled_id_forgets_that_item_and_no_other(tool, memory):
    tool("remember", content="User city: Lyon\nUser job: nurse", scope="global")
    [id] = ids(tool("recall", query="Lyon", kind="fact"))
    tool("rewrite", filename=id, oldText="Lyon", newText="Porto")
    tool("forget", filename=ids(tool("recall", query="Porto"))[0])
    assert [fact.text for fact in memory.facts.all()] == ["User job: nurse"]


def test_exact_mode_gives_the_lines_that_read_opens(tool, archive):
    tool("memorize", title="Build", body="Set up.\n\nRun make -j4 (twice).\nThen rest.")
    archive("c1", "Hello.", "Hi.\nTry MAKE -j4 (twice).")
    found = re.findall(r"(\S+) line (\d+): (.*)", tool("recall", query="make -j4 (", exact=True))
    assert [(id, text) for id, _, text in found] == [
        ("note:build.md", "Run make -j4 (twice)."),
        ("chat:c1", "Try MAKE -j4 (twice)."),
    ]
    for id, line, text in found:
        assert tool("read", filename=id, line=line).startswith(text)
    assert "line 10: Run" in tool("recall", query="(twice).\nThen", exact="true", kind="note")


def test_a_chat_hit_opens_at_its_message(tool, archive):
    archive("c1", *["Nice weather today.\nIs it not?"] * 30, "My parrot Kiwi whistles a tango.")
    [id] = ids(tool("recall", query="parrot"))
    assert tool("read", filename=id).startswith("User (2026-03-04 08:15):\nMy parrot Kiwi")


@given(st.lists(st.sampled_from([0, 1, 70, 2999, 5999, 6000, 6001, 13000]), max_size=6))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_following_the_pages_gives_the_whole_text(tool, home, lengths):
    text = "\n".join(["start", *(str(number) * length for number, length in enumerate(lengths)), "end"])
    (home / "notes/tips").mkdir(parents=True, exist_ok=True)
    (home / "notes/tips/SKILL.md").touch()
    (home / "notes/tips/long.txt").write_text(text, encoding="utf-8")
    seen, onward = "", {}
    while True:
        page = tool("read", filename="tips/long.txt", **onward)
        assert len(page) < 6100
        onward = dict(re.findall(r"(line|column)=(\d+)", page))
        seen += re.sub(r"\n\[.*\]\Z", "", page) + ("\n" if [*onward] == ["line"] else "")
        if not onward:
            break
    assert seen == text


@pytest.mark.parametrize(("old", "times"), [("pear", 0), ("fig", 3), ("oo", 2)])
def test_rewrite_says_how_often_the_text_occurs(tool, old, times):
    tool("memorize", title="List", body="fig fig fig ooo")
    before = tool("read", filename="list.md")
    assert f"occurs {times} times" in tool("rewrite", fails=True, filename="list.md", oldText=old, newText="")
    assert tool("read", filename="list.md") == before


def test_arguments_may_come_in_the_forms_that_small_models_send(tool, memory):
    for tags in [["a b", "c"], "a b, c", '["a b", "c"]', "#a b #c", "['a b','c']"]:
        tool("memorize", title=1984, tags=tags, content="Text.", name=None, file="", extra="ignored")
        assert [(note.title, note.tags) for note in memory.notes.all()] == [("1984", ("a b", "c"))]
        tool("forget", id="1984")


def test_an_error_says_what_to_do_next(tool):
    for name, arguments, advice in [
        ("recall", {}, "Call recall with: query"),
        ("recall", {"query": " "}, "call browse"),
        ("recall", {"query": "x", "kind": "poem"}, "one of: chat, fact"),
        ("read", {"filename": "gone.md"}, "Take an id from recall or browse"),
        ("read", {"filename": "x", "line": "top"}, "line must be of the type integer"),
        ("memorize", {"body": "x"}, "Give a title"),
        ("memorize", {"title": "x", "body": ""}, "body is empty"),
        ("memorize", {"name": "x", "body": "x"}, "needs a description"),
        ("memorize", {"name": "x", "file": "a.py", "body": "x"}, "Save it first"),
        ("memorize", {"name": "C++", "description": "x", "body": "x"}, "Try “c”"),
        ("remember", {"content": "Tone: dry", "scope": "chat"}, "No chat is known"),
        ("browse", {"what": "nowhere"}, "for an overview"),
        ("search", {}, "The tools are: recall, read"),
    ]:
        assert advice in tool(name, fails=True, **arguments)


def test_arguments_that_are_no_object_are_refused(url):
    response = http.post(f"{url}/tools/recall", content=b"[1]")
    assert (response.status_code, response.json()["error"]) == (400, True)


def test_a_tool_can_be_switched_off(tool, url, memory):
    assert [item["name"] for item in http.get(f"{url}/tools").json()] == NAMES
    memory.home.configure({"disabled_tools": ["forget"]})
    assert "forget" not in [item["name"] for item in http.get(f"{url}/tools").json()]
    assert "switched off" in tool("forget", fails=True, filename="x")


def test_browse_lists_facts_categories_the_table_and_folders_in_pages(tool, memory, home):
    tool("remember", content="User city: Lyon")
    tool("memorize", name="deploy", description="Ship it.", body="Steps.")
    tool("memorize", name="deploy", file="scripts/run.sh", body="make")
    with memory.home.change(None) as change:
        memory.seeds.add("cats/diet.json", [Seed(direct_input="What do cats eat?", output="Fish.")], change)
        for number in range(25):
            change.write(home / f"notes/trips/{number:02}.md", "Text.")
    assert tool("browse") == "facts: 1\ntable: 1\nnotes: 25\nskills: 1\nchats: 0\nlearned: 0\ncategory cats: 1"
    assert tool("browse", what="facts").endswith("(global) User city: Lyon")
    assert tool("browse", what="table") == tool("browse", what="cats")
    assert "Fish." in tool("read", filename=tool("browse", what="cats").split(" | ")[0])
    assert tool("browse", what="notes") == "folder trips/ (25)\nskill:deploy | deploy | Ship it."
    assert tool("browse", what="deploy") == "skill:deploy\nskill:deploy/scripts/run.sh"
    assert tool("browse", what="trips/").endswith("[Page 1 of 2. For more, browse with page=2.]")
    assert tool("browse", what="trips", page=2).splitlines() == [f"note:trips/{n}.md | {n}" for n in range(20, 25)]


@pytest.mark.parametrize("owner", [{"chat": "a", "space": "shop"}, {"chat": "a", "profile": "ana"}])
def test_no_tool_shows_or_changes_what_belongs_elsewhere(tool, chat, owner):
    chat(**owner).say("My parrot Kiwi can whistle a tango.")
    tool("remember", by=owner, content="Dance: tango", scope="chat")
    private = ids(tool("recall", by=owner, query="tango"))
    assert sorted(id[:4] for id in private) == ["chat", "fact"]
    for other in ({}, {"chat": "b", "space": "shop2"}):
        answers = [tool("recall", by=other, query="tango", exact=exact) for exact in (False, True)]
        answers += [tool("browse", by=other, what=what) for what in ("facts", "chats")]
        assert all(answer.startswith("Nothing") for answer in answers)
        for id in private:
            for name in ("read", "forget", "rewrite"):
                refusal = tool(name, fails=True, by=other, filename=id, oldText="tango", newText="waltz")
                assert refusal.startswith("Nothing has the id")
    assert all("tango" in tool("read", by=owner, filename=id) for id in private)


def test_a_call_from_a_chat_is_in_that_chats_space_and_undo(tool, chat, memory):
    chat(chat="a").say("/memories space shop")
    chat(chat="b", space="shop").say("My parrot Kiwi can whistle a tango.")
    for name in "ab":
        assert ids(tool("recall", by={"chat": name}, query="parrot")) == ["chat:b#1"]
    tool("memorize", by={"chat": "a"}, title="Plan", body="Open at nine.")
    assert memory.undo(Place("a")).summary == "Save note:plan.md"


def test_a_reply_that_repeats_a_chats_own_fact_does_not_carry_it_elsewhere(tool, chat, model):
    tool("remember", by={"chat": "a"}, content="Door code: zanzibar", scope="chat")
    model.replies.append("The door code is zanzibar. Have a nice day.")
    chat(chat="a").say("What is the door code?")
    assert "zanzibar" in tool("read", by={"chat": "a"}, filename="chat:a")
    assert tool("read", by={"chat": "b"}, filename="chat:a").endswith(":\nHave a nice day.")
    assert tool("recall", by={"chat": "b"}, query="zanzibar", exact=True).startswith("Nothing")


def test_reading_a_learned_item_counts_as_a_use(tool, memory, home, monkeypatch):
    used = []
    monkeypatch.setattr(memory.learning, "used", used.extend)
    with memory.home.change(None) as change:
        change.write(home / "learned/imported/tips.md", "Deploy on Tuesdays.")
    [id] = ids(tool("recall", query="deploy", kind="learned"))
    tool("read", fails=True, by={"space": "shop"}, filename=id)
    assert (tool("read", filename=id), used) == ("Deploy on Tuesdays.", [id])


def test_notes_reach_a_chat_only_if_a_setting_says_so(tool, chat, model, memory):
    tool("memorize", title="My parrot", body="My parrot Kiwi can whistle a tango.")
    chat().say("What can my parrot whistle?")
    assert "tango" not in model.added
    memory.home.configure({"recall_kinds": ["note"]})
    chat().say("Which tune can my parrot whistle?")
    assert "tango" in model.added
