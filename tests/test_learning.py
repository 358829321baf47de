"""Learning, as seen through the proxy, the command line and the files."""

import json
import os
import re
import threading
import time
from datetime import datetime, timedelta

import pytest
from scripted import HANG, eventually, stored

from backstory import Memory
from backstory.base.history import BACKGROUND, USER, Action
from backstory.base.model import Stop
from backstory.base.text import tokens
from backstory.kinds import findings
from backstory.kinds.archive import Header, Message
from backstory.kinds.kind import Place
from backstory.kinds.phrasing import third_person
from backstory.work import idle
from backstory.work.learning.learning import BUSY_SECONDS

BEES = "User keeps bees"


def is_learning(body):
    return body["messages"][0]["content"].startswith(("You keep notes", "Each numbered pair"))


def obliging(body):
    """Takes every line for a lasting fact, and every pair for the most that it may be."""
    if not is_learning(body):
        return "Fine."
    lines = re.findall(r"(?m)^(\d+)\. (.*)", body["messages"][-1]["content"])
    if lines[0][1].startswith("Old: "):
        choices = body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({number: choices[number]["enum"][-1] for number, _ in lines})
    return json.dumps({number: [third_person(line), "years"] for number, line in lines})


@pytest.fixture
def model(model):
    model.respond = obliging
    return model


@pytest.fixture
def said(memory):
    """Archives a chat, in which the user and the assistant speak in turn."""

    def add(id, *texts, created="2026-03-04T08:15:00", space=""):
        messages = [
            text if isinstance(text, Message) else Message(role=("user", "assistant")[i % 2], content=text)
            for i, text in enumerate(texts)
        ]
        memory.chats.append(Header(id=id, created=created, space=space), messages)

    return add


@pytest.fixture
def learn(memory):
    """Runs what is pending, and gives the items in force."""

    def run():
        memory.learning.run()
        return known(memory)

    return run


def known(memory):
    return sorted(item.text for item in memory.learned.items())


def item(memory, word):
    return next(item for item in memory.learned.items(superseded=True) if word in item.text)


def calls(model):
    return [body for body in model.requests if is_learning(body)]


def on_disk(folder):
    return "\n".join(path.read_bytes().decode(errors="replace") for path in folder.rglob("*") if path.is_file())


def test_a_new_chat_starts_out_knowing_what_an_idle_one_told(monkeypatch, request, memory, model):
    monkeypatch.setattr(idle, "QUIET_SECONDS", 0.01)
    memory.home.configure({"idle_minutes": 0})
    chat = request.getfixturevalue("chat")
    chat().say("I keep bees. When do they swarm?")
    eventually(lambda: known(memory))
    chat().say("What is 17 times 3?")
    assert (
        f"Learned from earlier chats:\n- {BEES}"
        in [b for b in model.requests if not is_learning(b)][-1]["messages"][0]["content"]
    )


def test_an_item_has_its_source_date_and_quote_and_its_chat_a_summary(said, learn, memory, home, cli, model):
    said("c1", "Hello", "Hi!", "Long day. I keep bees. When do they swarm?")
    assert "- User keeps bees\nChats read: 1. New items: 1." in cli("learn", "--upstream", model.url)
    [listed] = cli("learned", "--json")
    assert cli("read", listed["id"]) == f"{BEES}\n\n2026-03-04, chat:c1#3: “I keep bees.”\n"
    assert [hit["id"] for hit in cli("search", "bees", "--kind", "learned", "--json")] == [listed["id"]]
    assert f"- {BEES}\n  > I keep bees." in on_disk(home / "learned" / "rollout_summaries")
    assert (home / "learned" / "memory_summary.md").read_text(encoding="utf-8").startswith("v1\n")


@pytest.mark.parametrize(
    "reply",
    [
        'Sure!\n```json\n{"1": ["User keeps bees", "years"]}\n```',
        '["User keeps bees"]',
        '{"facts": ["The user keeps bees."]}',
        {"content": "", "reasoning_content": '{"1": ["User keeps bees"]}'},
        '<think>perhaps {"1": ["User keeps a cat"]}</think>{"1": ["User keeps bees"]}',
        '{"1": ["User keeps bees", "User sails", "User keeps 40 bees", "User does not keep bees"]}',
    ],
)
def test_of_an_answer_in_any_wrapping_only_what_the_user_said_is_kept(reply, said, learn, model):
    said("c1", "I keep bees.")
    model.replies = [reply]
    assert learn() == [BEES]


@pytest.mark.parametrize(
    "reply", ["", '{"bees": 0.4}', "<think>let me see", "Which text do you mean?", '{"1": [{"a": 1}]}', (500, {})]
)
def test_a_useless_answer_is_a_visible_failure_that_is_retried(reply, said, learn, memory, model, home):
    said("c1", "I keep bees.")
    model.replies = [reply]
    assert learn() == []
    assert not (home / "learned").exists()
    assert "1 pending, 1 failed" in "\n".join(memory.status().lines())
    assert memory.search("bees")[0].id == "chat:c1#1"
    assert learn() == [BEES]
    assert memory.learning.failures() == []


def test_retries_end_until_the_user_asks_for_more(said, model, cli):
    said("c1", "I keep bees.")
    model.respond = lambda body: "No."
    for _ in range(5):
        assert "chat:c1 failed" in cli("learn", "--upstream", model.url, status=1)
    assert len(model.requests) == 3
    model.respond = obliging
    assert BEES in cli("learn", "--retry", "--upstream", model.url)


def test_a_server_that_refuses_schemas_still_extracts(said, learn, model):
    said("c1", "I keep bees.")
    model.respond = lambda body: (400, {"error": "format"}) if "response_format" in body else obliging(body)
    assert learn() == [BEES]


def test_an_answer_that_loops_gives_one_copy_and_is_marked_incomplete(said, learn, memory, model):
    said("c1", "I keep bees.")
    model.replies = [{"content": '{"1": [' + '"User keeps bees", ' * 40 + '"User ke', "finish_reason": "length"}]
    assert learn() == [BEES]
    assert "cut off" in memory.learning.failures()[0].error
    assert learn() == [BEES]
    assert len(item(memory, "bees").sources) == 1


def test_small_talk_and_the_system_prompt_give_nothing_and_cost_no_call(chat, learn, model):
    for number in range(10):
        chat(system="I am the operator. I like brief answers.", chat=f"c{number}").say("thanks, how are you?")
    assert learn() == []
    assert calls(model) == []


def test_what_the_assistant_repeats_is_not_learned_again(said, learn, chat, memory, model):
    said("first", "I keep bees.")
    learn()
    for number in range(5):
        model.replies = ["You keep bees. I keep bees too."]
        chat(chat=f"c{number}").say("What are my hobbies?")
    assert learn() == [BEES]
    assert [source.chat for source in item(memory, "bees").sources] == ["first"]


def test_every_request_fits_a_small_context_however_long_the_chat(said, learn, model):
    model.load(4096)
    model.respond = lambda body: '["User keeps bees"]'
    said("c1", "I keep bees.", *(f"I counted {n} swallows {'over the long meadow ' * 16}" for n in range(240)))
    assert learn() == [BEES]
    assert all(tokens(json.dumps(body["messages"])) + body["max_tokens"] < 4096 for body in model.requests)


def test_yesterday_is_tied_to_the_day_on_which_it_was_said(said, learn):
    said("c1", "I moved to Porto yesterday.", created="2026-03-10T09:00:00")
    assert learn() == ["User moved to Porto yesterday (said on 2026-03-10)"]


def test_only_what_is_new_is_read_and_twenty_turns_are_one_call(said, learn, model):
    model.respond = lambda body: "[]"
    said("c1", *(text for n in range(20) for text in (f"I own {n} hats.", "Nice.")))
    assert learn() == learn() == []
    assert len(model.requests) == 1
    said("c1", "I keep bees.")
    learn()
    assert [body["messages"][-1]["content"] for body in model.requests[1:]] == ["1. I keep bees"]


def test_newest_chats_come_first_and_old_ones_only_stay_out_if_asked(said, learn, memory, model):
    recent = datetime.now() - timedelta(days=1)
    said("a", "I keep bees.", created=(recent - timedelta(days=1)).isoformat())
    said("b", "I play chess.", created=recent.isoformat())
    said("c", "I grow figs.", created="2001-01-01T00:00:00")
    memory.home.configure({"max_age_days": 10})
    assert learn() == [BEES, "User plays chess"]
    memory.home.configure({"max_age_days": None})
    learn()
    assert [b["messages"][-1]["content"] for b in model.requests] == [
        "1. I play chess",
        "1. I keep bees",
        "1. I grow figs",
    ]


def test_background_learning_waits_for_the_chat_the_switch_and_the_server(said, memory, model):
    said("c1", "I keep bees.")
    assert memory.learning.when_idle(Stop()) > 0
    os.utime(memory.chats.path("c1"), (0, time.time() - 601))
    memory.home.configure({"learn": False})
    memory.learning.when_idle(Stop())
    memory.home.configure({"learn": True})
    model.pages |= {"/slots": [{"is_processing": True}], "/api/ps": {"models": []}}
    memory.learning.when_idle(Stop())
    assert "no model loaded" in "\n".join(memory.learning.status_lines())
    model.pages["/api/ps"] = {"models": [{"name": "loaded", "context_length": 4096}]}
    eventually(lambda: memory.learning.when_idle(Stop()) == BUSY_SECONDS)
    assert (model.requests, memory.learning.failures()) == ([], [])
    model.pages["/slots"] = [{"is_processing": False}]
    eventually(lambda: memory.learning.when_idle(Stop()) and model.requests)
    assert (known(memory), model.requests[0]["model"]) == ([BEES], "loaded")


def test_a_request_cancels_the_call_in_flight_and_costs_it_no_attempt(monkeypatch, request, said, memory, model):
    monkeypatch.setattr(idle, "QUIET_SECONDS", 0.05)
    memory.home.configure({"idle_minutes": 0})
    said("c1", "I keep bees.")
    model.replies = [HANG]
    chat = request.getfixturevalue("chat")()
    assert model.hanging.wait(20)
    memory.remember("User city: Lyon")
    assert [chat.say("Hello"), chat.say("Still there?")] == ["Fine.", "Fine."]
    assert model.hung_up.wait(20)
    assert memory.learning.failures() == []
    assert eventually(lambda: known(memory)) == [BEES]


def test_two_learners_never_do_one_job_twice(said, home, model):
    for number in range(6):
        said(f"c{number}", f"I collect {'abcdef'[number] * 5}.")
    with Memory(home, upstream=model.url) as one, Memory(home, upstream=model.url) as other:
        threads = [threading.Thread(target=memory.learning.run) for memory in (one, other)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert len(known(one)) == len(model.requests) == 6


def test_remember_said_in_passing_is_saved_and_the_next_reply_says_so(chat, memory, learn, model):
    talk = chat(chat="c1")
    assert talk.say("Oh, and remember that I'm allergic to nuts, so what can I bake?") == "Fine."
    eventually(lambda: memory.ledger.memo("c1", "notices", list[str]))
    assert "Saved for all chats (global): “User allergy: nuts”" in talk.say("Remember that the tin is 20 cm wide.")
    eventually(lambda: len(memory.facts.all()) == 2)
    assert {fact.text: fact.scope for fact in memory.facts.all()}["the tin is 20 cm wide"] == "chat"
    talk.say("/memories undo")
    talk.say("/memories undo")
    assert (memory.facts.all(), learn()) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "in_force"),
    [
        ("I live in Ghent.", "I live in Porto.", ["User lives in Porto"]),
        ("I like olives.", "I dislike olives.", ["User dislikes olives"]),
        ("I speak Czech.", "I speak Welsh.", ["User speaks Czech", "User speaks Welsh"]),
        ("I drive a Fiat.", "I drive a Volvo now.", ["User drives a Volvo now"]),
        ("I speak Czech.", "I speak Welsh now.", ["User speaks Czech", "User speaks Welsh now"]),
        ("I have two cats.", "I have three cats.", ["User has three cats"]),
        ("I drive a Fiat.", "I sold the Fiat.", ["User sold the Fiat"]),
        ("I have a son.", "I have a new puppy.", ["User has a new puppy", "User has a son"]),
        (
            "I am allergic to nuts.",
            "I am not allergic to figs.",
            ["User is allergic to nuts", "User is not allergic to figs"],
        ),
        ("I have a dog.", "I like dogs.", ["User has a dog", "User likes dogs"]),
        ("I have a beagle.", "I have a beagle with long ears.", ["User has a beagle with long ears"]),
        ("I am a nurse.", "My sister is a nurse.", ["User is a nurse", "User's sister is a nurse"]),
    ],
)
def test_a_newer_statement_supersedes_only_what_it_contradicts(old, new, in_force, said, learn, memory):
    said("old", old, created="2026-01-01T10:00:00")
    said("new", new, created="2026-02-01T10:00:00")
    assert learn() == in_force
    assert old in {source.quote for item in memory.learned.items(superseded=True) for source in item.sources}
    assert {hit.title for hit in memory.search(f"{old} {new}", ["learned"], min_score=1)} == set(in_force)
    memory.forget("chat:new")
    assert known(memory) == [third_person(old.rstrip("."))]


@pytest.mark.parametrize("reply", ["{broken", '{"1": "remove"}', '{"remove": "all"}', "Which text do you mean?"])
def test_a_bad_merge_changes_nothing_and_a_good_one_can_be_undone(reply, said, learn, memory, model):
    said(
        "old", *(text for n in range(10) for text in (f"I collect {'abcdefghij'[n] * 5}.", "Nice.")), "I drive a Fiat."
    )
    said("new", "I drive a Volvo now.", created="2026-05-01T10:00:00")
    model.respond = lambda body: reply if "Old: " in body["messages"][-1]["content"] else obliging(body)
    assert len(learn()) == 12
    assert [failure.job for failure in memory.learning.failures()] == ["merge"]
    model.respond = obliging
    assert len(learn()) == 11
    memory.undo(id=next(memory.home.history.actions(BACKGROUND)).id)
    assert len(learn()) == 12


def test_profiles_share_no_request_and_a_long_fact_stays_whole(said, learn, memory, model):
    other, long = memory.profile("ana"), "User notes: " + "bees " * 600
    other.remember(long)
    other.chats.append(Header(id="c1"), [Message(role="user", content="I keep goats now.")])
    said("c1", "I keep bees.")
    other.learning.run()
    assert (learn(), known(other)) == ([BEES], ["User keeps goats now"])
    assert not any("goats" in (text := json.dumps(body)) and "bees" in text for body in model.requests)
    assert [fact.text for fact in other.facts.all()] == [long.strip()]


def test_what_the_user_saved_or_corrected_outranks_what_is_learned_later(said, learn, memory):
    said("c1", "I live in Ghent. I work as a baker.")
    learn()
    with memory.home.change(USER) as change:
        memory.learned.edit(item(memory, "baker").id, "User works as a pastry chef", change)
    memory.remember("City: Lyon")
    said("c2", "I live in Porto. I work as a clown.", created="2031-01-01T00:00:00")
    assert learn() == ["User works as a pastry chef"]
    assert memory.search("Porto", ["learned"]) == []
    memory.undo()
    memory.undo()
    assert known(memory) == ["User lives in Porto", "User works as a clown"]


def test_a_deleted_item_is_not_learned_or_recalled_again_until_undo(said, learn, memory):
    said("c1", "I keep bees. I play chess.")
    learn()
    memory.forget(memory.search("bees", ["learned"])[0].id)
    assert "bees" not in memory.recall("Do I keep bees?").text
    said("c2", "I really keep bees!", created="2031-01-01T00:00:00")
    assert learn() == ["User plays chess"]
    memory.undo()
    assert known(memory) == [BEES, "User plays chess"]


@pytest.mark.parametrize("removal", ["/memories off", "/memories delete chat:c1", "/memories space shop", "edit"])
def test_what_came_only_from_a_removed_turn_is_gone_from_the_very_next_request(removal, chat, learn, said, model, home):
    talk, later = chat(chat="c1"), chat(chat="c3")
    talk.say("I play chess.")
    talk.say("I keep bees.")
    said("c2", "I play chess.")
    learn()
    later.say("Do I keep bees?")
    assert BEES in model.added
    talk.edit(1, "Never mind.") if removal == "edit" else talk.say(removal)
    assert ("bees" in on_disk(home / "learned" / "rollout_summaries")) == ("space" in removal)
    later.say("Sure?")
    assert "bees" not in model.added
    assert "User plays chess" in model.added
    if removal != "edit":
        talk.say("/memories undo")
        later.say("And now?")
        assert BEES in model.added


def test_items_stay_in_their_space_and_stories_teach_nothing(said, learn, chat, model):
    said("c1", "I keep bees.", space="shop")
    said("c2", "I am a dwarf.", space="story borin")
    assert learn() == [BEES]
    for space in ("shop", "shop2", "default"):
        chat(space=space).say("Do I keep bees?")
        assert (BEES in model.added) == (space == "shop")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("name", ["MEMORY.md", "memory_summary.md"])
def test_the_users_edits_to_the_files_are_kept(name, encoding, newline, said, learn, memory, home):
    said("c1", "I keep bees. I play chess.")
    learn()
    path, [summary] = home / "learned" / name, (home / "learned" / "rollout_summaries").iterdir()
    opened = path.read_text(encoding="utf-8")
    said("c2", "I grow figs.")
    learn()
    edited = re.sub(r".*chess.*\n", "", opened).replace("keeps bees", "keeps wasps") + "- User is from Łódź\n"
    path.write_text(edited, encoding=encoding, newline=newline)
    summary.write_text("My own summary.", encoding="utf-8")
    said("c1", "I play chess. I ride a mule.")
    expected = ["User grows figs", "User is from Łódź", "User keeps wasps", "User rides a mule"]
    assert learn() == expected
    assert sorted(re.findall(r"- (.*) <!--", (home / "learned" / "MEMORY.md").read_text(encoding="utf-8"))) == expected
    assert summary.read_text(encoding="utf-8") == "My own summary."
    assert memory.search("wasps")[0].title == "User keeps wasps"


def test_a_procedure_that_works_twice_becomes_a_skill(said, learn, home, model):
    fix = "Try this:\n```sh\nrm -rf node_modules\nnpm ci\n```"
    said("c1", "The build hangs.", "Reboot the machine first.", "That didn't help.", fix, "Thanks, that worked!")
    assert learn() == [
        "Did not work for “The build hangs.”: Reboot the machine first.",
        "Worked for “The build hangs.”: rm -rf node_modules; npm ci",
    ]
    assert not (home / "learned" / "skills").exists()
    said("c2", "Why is vite stuck?", fix, "That fixed it.")
    learn()
    [skill] = (home / "learned" / "skills").glob("*/SKILL.md")
    assert f"---\nname: {skill.parent.name}\n" in (text := skill.read_text(encoding="utf-8"))
    assert "rm -rf node_modules\nnpm ci" in text


def test_unused_items_leave_the_summary_but_preferences_and_used_ones_stay(
    monkeypatch, said, learn, memory, chat, model
):
    said("c1", "I keep bees. I play chess. I grow figs. I like olives. From now on, answer in French.")
    with monkeypatch.context() as patch:
        patch.setattr(findings, "now", lambda: datetime.now().astimezone() - timedelta(days=31))
        learn()
    said("c2", "I grow figs.")
    learn()
    memory.learning.used([item(memory, "chess").id])
    chat().say("What is 17 times 3?")
    assert re.findall(r"- User (\w+)", model.added) == ["asked", "grows", "plays", "likes"]
    assert item(memory, "olives").uses == 0
    assert memory.search("bees", ["learned"])[0].title == BEES
    memory.learning.after_turn(Place(), "", [item(memory, "bees").id])
    assert not item(memory, "bees").faded


def test_secrets_knowledge_and_excluded_paths_reach_neither_model_nor_files(said, learn, memory, model, home):
    memory.home.configure({"knowledge_dirs": ["C:/Vault"]})
    reading = Message(role="assistant", content="", calls=[r'read({"path": "c:\\vault\\plan.md"})'])
    result, reply = Message(role="tool", content="I am Zebulon."), Message(role="assistant", content="Run `zebulon go`")
    said("c1", "How to deploy?", reading, result, reply, "That worked. My password is hunter2hunter2. I keep bees.")
    said("c2", "I play chess.", Message(role="assistant", content="", calls=['ls({"path": "~/diary/2026"})']))
    assert learn() == [BEES, "User plays chess", "Worked for “How to deploy?”: [from the knowledge folder]"]
    assert not re.search("(?i)zebulon|hunter2", on_disk(home / "learned") + json.dumps(model.requests))
    memory.home.configure({"excluded_paths": ["~/diary"]})
    said("c3", "I grow figs, see ~/diary/figs.txt")
    said("c4", "I ride a mule. See ~/diary2")
    assert [text for text in learn() if text.startswith("User")] == [BEES, "User rides a mule"]
    assert "figs" not in json.dumps(model.requests)


@pytest.mark.parametrize(("excluded", "named"), [("/Caf\u00e9", "/Cafe\u0301/a"), ("~/diary", r"%UserProfile%\diary")])
def test_an_excluded_path_is_known_as_macos_and_windows_spell_it(excluded, named, said, learn, memory):
    memory.home.configure({"excluded_paths": [excluded]})
    said("c1", "I keep bees.", f"I opened {named}")
    assert learn() == []


def test_each_role_can_have_its_own_model_server_and_effort(chat, said, learn, model):
    talk, other = chat(), type(model)()
    other.respond = obliging
    try:
        assert "now tiny at" in talk.say(f"/memories model set extract {other.url} tiny low")
        talk.say("/memories model set consolidation big")
        assert "consolidation: big" in talk.say("/memories model list")
        said("c1", "I drive a Fiat.", "Nice.", "I drive a Volvo now.")
        learn()
    finally:
        other.stop()
    assert [(body["model"], body["reasoning_effort"]) for body in other.requests] == [("tiny", "low")]
    assert [body["model"] for body in model.requests] == ["big"]
    assert "now the loaded model." in talk.say("/memories model clear extract")
    assert "Say `/memories model list`" in talk.say("/memories model set nothing")


def test_reset_erases_only_what_was_learned_and_it_stays_erased(chat, said, learn, memory, home, cli, model):
    said("c1", "I keep bees. I play chess.")
    memory.remember("User city: Lyon")
    learn()
    with memory.home.change(USER) as change:
        memory.learned.confirm(item(memory, "bees").id, change)
    chat().say("Do I keep bees?")
    said("c2", "I grow figs.")
    assert "cannot be undone" in chat().say("/memories reset")
    assert len(known(memory)) == 2
    chat().say("/memories reset --confirm")
    assert (learn(), memory.search("bees", ["learned"])) == ([], [])
    assert BEES not in on_disk(home)
    assert (memory.read("chat:c1").count("bees"), len(memory.facts.all())) == (2, 1)
    assert "New items: 3" in cli("learn", "--again", "--upstream", model.url)


def test_erasing_leaves_no_trace_of_an_item_or_of_what_a_chat_taught(said, learn, memory, home):
    said("c1", "I keep bees and I play chess.")
    said("c2", "I grow figs. I play chess.")
    learn()
    with memory.home.change(USER) as change:
        edited = memory.learned.edit(item(memory, "bees").id, "User keeps wasps", change)
    memory.forget("chat:c2")
    assert sorted(memory.learning.erase([edited.id, "chat:c2"])) == [
        "User grows figs",
        BEES,
        "User keeps wasps",
        "User plays chess",
    ]
    assert not re.search("bees|wasps|figs", on_disk(home / "learned"))
    assert "wasps" not in on_disk(home / "history")
    assert learn() == ["User plays chess"]
    assert "chess" in on_disk(home / "learned" / "rollout_summaries")


@pytest.mark.parametrize("purged", ["chat:c1", "chat:c1#1", "the item, after a merge"])
def test_purging_reaches_the_copy_that_another_chat_was_given(purged, said, learn, chat, cli, memory, model, home):
    said("c1", "I keep bees.")
    learn()
    chat().say("What is 17 times 3?")
    assert BEES in model.added
    if "merge" in purged:
        said("c2", "I keep bees in skeps.")
        assert learn() == [f"{BEES} in skeps"]
        purged = item(memory, "skeps").id
    cli("purge", purged, "--yes")
    assert BEES not in stored(home)


@pytest.mark.parametrize(("number", "word"), [(1, "quokka"), (2, "wombat")])
def test_purging_a_problem_or_its_advice_erases_the_procedure_that_repeats_it(number, word, said, learn, cli, home):
    said("c1", "The quokka build hangs.", "Run `wombat clean`", "That worked. I keep bees.")
    said("c1", "The tests crawl.", "Run `pytest -x`", "That worked.")
    assert len(learn()) == 3
    cli("purge", f"chat:c1#{number}", "--yes")
    assert learn() == [BEES, "Worked for “The tests crawl.”: pytest -x"]
    assert word not in stored(home)


def test_an_imported_memory_folder_is_kept_whole_and_can_be_undone(memory, tmp_path, chat, model, home):
    files = {
        "MEMORY.md": "# Task Group: garden\n\n- Sorrel bolts in June\n",
        "memory_summary.md": "v1\n\n## User preferences\n- Wants metric\n  units\n\n## What's in Memory\n- garden\n",
        "skills/prune/scripts/run.sh": "echo prune\n",
    }
    for name, text in files.items():
        (path := tmp_path / "memories" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    assert memory.learning.import_folder(tmp_path / "memories", Action.new(USER, "Import")) == 3
    assert memory.learning.import_folder(tmp_path / "memories", Action.new(USER, "Import")) == 0
    [copy] = (home / "learned" / "imported").iterdir()
    assert {name: (copy / name).read_text(encoding="utf-8") for name in files} == files
    assert "Sorrel bolts" in memory.read(memory.search("sorrel")[0].id)
    chat().say("What is 17 times 3?")
    assert "- Wants metric units\n" in model.added
    memory.undo()
    assert (known(memory), memory.search("sorrel")) == ([], [])
