"""Ways in which learning has gone wrong in other memory tools."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import HANG, Chat, delta, eventually, http, sse, stored

from backstory.base.text import tokens
from backstory.doors.http.server import Server
from backstory.kinds.archive import Header, Message
from backstory.kinds.phrasing import third_person
from backstory.work import idle

GOATS = "User keeps goats"


def asked(body):
    return body["messages"][-1]["content"]


def is_extraction(body):
    return body["messages"][0]["content"].startswith("You keep notes")


def is_merge(body):
    return body["messages"][0]["content"].startswith("Each numbered pair")


def answer(body):
    """Notes every line, finds a change in every pair, and echoes a chat."""
    lines = re.findall(r"(?m)^(\d+)\. (.*)", asked(body))
    if is_extraction(body):
        return json.dumps({number: [third_person(line), "years"] for number, line in lines})
    if is_merge(body):
        return json.dumps({number: "changed" for number, _ in lines})
    return f"Heard: {asked(body).splitlines()[-1]}"


def known(memory):
    return sorted(item.text for item in memory.learned.items())


@pytest.fixture(autouse=True)
def answering(model, memory):
    model.respond = answer
    memory.home.configure({"embedder": "none"})


@pytest.fixture
def eager_url(memory, monkeypatch):
    """A proxy that learns as soon as it is idle."""
    monkeypatch.setattr(idle, "QUIET_SECONDS", 0.01)
    memory.home.configure({"idle_minutes": 0})
    with Server(memory).in_background() as url:
        yield url


@pytest.fixture
def two_cars(archive):
    archive("old", "I drive a Skoda.", created="2026-01-01T10:00:00")
    archive("new", "I drive a Honda now.", created="2026-02-01T10:00:00")


def test_a_note_that_the_model_only_thought_of_is_not_learned(archive, memory, model, home):
    archive("c", "I keep goats. I have a cat.")
    model.replies = ['<think>{"2": ["User has a cat", "years"]}</think>{"1": ["User keeps goats", "years"]}']
    memory.learning.run()
    assert "I have a cat" in asked(model.requests[0])
    assert known(memory) == [GOATS]
    assert "User has a cat" not in stored(home)


def test_a_model_that_parrots_the_prompts_examples_teaches_nothing(archive, memory, model):
    def parrot(body):
        examples = [json.loads(m["content"]) for m in body["messages"] if m["role"] == "assistant"]
        return json.dumps({"1": [note for example in examples for note, _ in example.values()]})

    model.respond = parrot
    archive("thanks", "thanks")
    archive("goats", "I keep goats.")
    assert memory.learning.run().failures == []
    assert [len(json.loads(parrot(body))["1"]) > 5 for body in model.requests] == [True]
    assert known(memory) == []


def test_an_item_that_is_injected_and_repeated_keeps_its_one_source(archive, chat, memory, model):
    archive("first", "I keep goats.")
    memory.learning.run()
    for number in range(5):
        model.replies = [f"{GOATS}. You keep goats."]
        chat(chat=f"c{number}").say("Which animals are on the farm?")
        assert GOATS in model.added
    memory.learning.run()
    assert [(item.text, [s.chat for s in item.sources]) for item in memory.learned.items()] == [(GOATS, ["first"])]


def test_a_chat_of_many_contexts_is_read_whole_in_requests_that_fit(archive, memory, model):
    model.load(2048)
    model.respond = lambda body: json.dumps([GOATS] if "I keep goats" in asked(body) else [])
    rest = [f"I own plot {number} {'beside the old stone mill ' * 10}" for number in range(50)]
    archive("c", "I keep goats.", *(text for line in rest for text in ("Nice. " * 100, line)))
    assert memory.learning.run().items == [GOATS]
    assert sum(asked(body).count("I own plot") for body in model.requests) == len(rest)
    assert max(tokens(json.dumps(body["messages"])) + body["max_tokens"] for body in model.requests) <= 2048


def test_learning_that_falls_due_during_a_reply_waits_for_its_end(eager_url, archive, memory, model):
    started = threading.Event()
    model.replies = [[*sse(delta(content="Once upon")), HANG]]
    model.respond = lambda body: started.set() or answer(body)
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Tell a long story."}]}
    with http.stream("POST", f"{eager_url}/v1/chat/completions", json=body) as response:
        chunks = response.iter_bytes()
        assert b"Once upon" in next(chunks)
        archive("c", "I keep goats.")
        memory.idle.wake()
        assert not started.wait(0.4)
    assert eventually(lambda: known(memory)) == [GOATS]


def test_replies_end_in_order_while_an_extraction_hangs(eager_url, memory, model):
    model.respond = lambda body: HANG if is_extraction(body) else answer(body)
    talk = Chat(eager_url, stream=True, chat="c")
    assert talk.say("I keep goats.") == "Heard: I keep goats."
    assert model.hanging.wait(20)
    assert talk.say("What do they eat?") == "Heard: What do they eat?"
    assert model.hung_up.wait(20)
    assert [m.content for m in memory.chats.load("c").messages] == [m["content"] for m in talk.messages]


def test_twenty_turns_are_learned_in_one_call_once_the_chat_rests(eager_url, memory, model):
    memory.home.configure({"idle_minutes": 10})
    talk = Chat(eager_url)
    for number in range(20):
        talk.say(f"I own boat {number}.")
    assert len(model.requests) == 20
    memory.home.configure({"idle_minutes": 0})
    memory.idle.wake()
    eventually(lambda: known(memory))
    assert [asked(body).count("I own boat") for body in model.requests if is_extraction(body)] == [20]


@pytest.mark.parametrize("reply", ['{"1": "delete everything"}', "Which notes do you mean?"])
def test_a_bad_merge_leaves_every_file_as_it_was_and_says_that_it_failed(reply, two_cars, memory, model, home, cli):
    def files():
        return {path: path.read_bytes() for path in (home / "learned").rglob("*") if path.is_file()}

    before = {}
    model.respond = lambda body: before.update(files()) or reply if is_merge(body) else answer(body)
    assert "Learning from merge failed" in cli("learn", "--upstream", model.url, status=1)
    assert files() == before != {}
    assert known(memory) == ["User drives a Honda now", "User drives a Skoda"]
    assert "Learning from merge failed" in "\n".join(memory.status().lines())
    model.respond = answer
    cli("learn", "--upstream", model.url)
    assert known(memory) == ["User drives a Honda now"]


def test_a_merge_sees_one_profile_at_a_time_and_cuts_no_long_fact(two_cars, memory, model):
    other, long = memory.profile("ana"), "User garage: " + " ".join(f"Lada part {n}" for n in range(230))
    other.remember(long)
    for month, text in enumerate(["I drive a Lada.", "I drive a Tatra now."], 1):
        other.chats.append(Header(id=f"c{month}", created=f"2026-0{month}-01"), [Message(role="user", content=text)])
    memory.learning.run()
    other.learning.run()
    cars = (set(re.findall("Skoda|Honda|Lada|Tatra", json.dumps(body))) for body in model.requests if is_merge(body))
    assert list(cars) == [{"Skoda", "Honda"}, {"Lada", "Tatra"}]
    assert (known(memory), known(other)) == (["User drives a Honda now"], ["User drives a Tatra now"])
    assert [fact.text for fact in other.facts.all()] == [long]


def test_saving_and_searching_go_on_while_a_merge_is_stalled(two_cars, memory, model, cli):
    stalled, resumed = threading.Event(), threading.Event()

    def stall(body):
        if is_merge(body):
            stalled.set()
            resumed.wait(20)
        return answer(body)

    model.respond = stall
    with ThreadPoolExecutor() as pool:
        learning = pool.submit(memory.learning.run)
        assert stalled.wait(20)
        cli("remember", "User tea: oolong")
        assert [hit["title"] for hit in cli("search", "oolong", "--json")] == ["User tea: oolong"]
        assert len(known(memory)) == 2
        resumed.set()
        assert learning.result().failures == []
    assert (known(memory), memory.facts.all()[0].text) == (["User drives a Honda now"], "User tea: oolong")


def test_why_names_a_learned_item_with_its_date_and_leads_to_its_chat(archive, chat, memory):
    archive("farm", "I keep goats.", created="2026-02-07T10:00:00")
    memory.learning.run()
    talk = chat()
    talk.say("What is 12 times 12?")
    [id] = re.findall(r"\(learned 2026-02-07, `(.*)`\)", talk.say("/memories why"))
    assert memory.read(id) == f"{GOATS}\n\n2026-02-07, chat:farm#1: “I keep goats.”\n"
