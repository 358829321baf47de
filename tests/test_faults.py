import errno
import json
import os
import re
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from scripted import HANG, Chat, delta, http, sse

from backstory import BackstoryError, Memory
from backstory.doors.http.server import Server


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_kill_at_any_of_200_points_loses_no_acknowledged_write(home, model):
    def note_each_line(body):
        lines = re.findall(r"(?m)^(\d+)\. I (\w+) (\w+)", body["messages"][-1]["content"])
        return json.dumps({number: [f"User {verb}s {word}", "years"] for number, verb, word in lines})

    model.respond = note_each_line
    command = [sys.executable, Path(__file__).with_name("crashing.py"), home, model.url, "200"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    written = [json.loads(line) for line in output.splitlines()]
    assert {id.partition(":")[0] for id, _ in written} >= {"chat", "fact", "seed", "learned"}
    with Memory(home, embedder="none") as memory:
        for id, word in written:
            assert word in (Path(id).read_text(encoding="utf-8") if id.endswith(".md") else memory.read(id))
            assert memory.search(word)
        assert memory.status().problems == []
        assert all(map(memory.home.history.edits, memory.home.history.actions()))
    for path in home.rglob("*.json*"):
        for text in path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]:
            json.loads(text)


WRITER = """
import sys
from backstory import Memory
from backstory.kinds.archive import Header, Message
with Memory(embedder="none") as memory:
    for n in range(12):
        word = f"w{sys.argv[1]}n{n}"
        memory.remember(f"Label {word}: {word}")
        memory.chats.append(Header(id="shared"), [Message(role="user", content=word)])
        assert len(memory.search(word, min_score=80)) == 2
"""


def test_eight_processes_write_at_once_and_none_loses_a_write(memory):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(number)]) for number in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert (len(memory.facts.all()), len(memory.chats.load("shared").messages)) == (96, 96)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full disk", "read-only"])
def test_a_disk_that_refuses_gives_its_reason_and_recovers(chat, cli, memory, monkeypatch, code):
    def refuse(descriptor):
        raise OSError(code, os.strerror(code))

    talk = chat()
    talk.say("remember global: City: Lyon")
    talk.say("First.")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        assert os.strerror(code) in cli("remember", "City: Porto", status=1)
        assert f"Not saved: {os.strerror(code)}" in talk.say("remember global: City: Porto")
        assert f"could not be saved: {os.strerror(code)}" in talk.say("My parrot whistles.")
    talk.say("Third.")
    assert [fact.text for fact in memory.facts.all()] == ["City: Lyon"]
    assert len(memory.search("parrot")) == 1
    assert list(memory.home.root.rglob("*.tmp")) == []


@pytest.mark.parametrize("file", ["index/index-*.db", "state/turns.db"])
def test_a_corrupt_database_is_reported_and_replaced(home, model, file):
    with Memory(home, upstream=model.url, port=0) as first, Server(first).in_background() as url:
        Chat(url).say("My parrot can whistle a tango.")
    path = next(home.glob(file))
    path.write_bytes(path.read_bytes()[:100] + b"junk" * 20_000)
    with Memory(home, upstream=model.url, port=0) as second, Server(second).in_background() as url:
        assert Chat(url).say("What can my parrot whistle?") == "Reply 2."
        assert "tango" in model.added
        assert "was corrupt" in Chat(url).say("/memories status")


def test_a_model_server_that_dies_in_mid_stream_is_reported_and_the_chat_goes_on(chat, model, memory):
    model.replies, talk = [sse(delta(content="Walruses are"))], chat(stream=True)
    response = talk.post(messages=[{"role": "user", "content": "Tell me of walruses."}])
    assert "stopped in the middle of its reply" in json.loads(response.text.split("data: ")[-1])["error"]["message"]
    assert talk.say("Again, please.") == "Reply 2."


def test_a_server_that_is_stopped_in_mid_stream_says_so_and_keeps_the_turn(memory, model, caplog):
    model.replies = [[*sse(delta(content="Walruses are")), HANG]]
    with ThreadPoolExecutor() as pool:
        with Server(memory).in_background() as url:
            response = pool.submit(Chat(url, stream=True).post, messages=[{"role": "user", "content": "Walruses?"}])
            assert model.hanging.wait(20)
        assert "Backstory was stopped" in response.result().text
    assert [record for record in caplog.records if record.exc_info] == []
    assert "Walruses are" in memory.read(memory.chats.latest())


def test_a_save_waits_for_a_lock_and_a_busy_index_is_not_discarded(memory, home):
    memory.remember("A: lyon")
    memory.search("lyon")
    index = next((home / "index").glob("*.db"))
    inode = index.stat().st_ino
    with Memory(home) as other, ThreadPoolExecutor() as pool, closing(sqlite3.connect(index)) as busy:
        busy.execute("BEGIN IMMEDIATE")
        with memory.home.locked():
            saving = pool.submit(lambda: (other.remember("B: porto"), other.search("porto"))[1])
            with pytest.raises(TimeoutError):
                saving.result(0.2)
        with pytest.raises(TimeoutError):
            saving.result(0.2)
        busy.rollback()
        assert len(saving.result()) == 1
    assert index.stat().st_ino == inode


def test_no_lock_is_held_across_a_model_call(url, memory, model, archive):
    archive("c", "Hello", "Hi")
    model.replies, body = (
        [HANG],
        {"model": "m", "stream": True, "messages": [{"role": "user", "content": "remember: bins"}]},
    )
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.post, f"{url}/v1/chat/completions", json=body, timeout=3)
        assert model.hanging.wait(20)
        memory.remember("City: Lyon")
        assert not waiting.done()


def test_32_streaming_chats_do_not_cross(chat, model, memory):
    """They all open alike, and half of them send no chat header."""
    together = threading.Barrier(32)

    def respond(body):
        together.wait(40)
        return "Hello!"

    def talk(number):
        one = chat(stream=True, **{"chat": str(number)} if number % 2 else {})
        for text in ("hi", f"remember chat: Codeword: own{number}word", f"What is the codeword, asks {number}?"):
            assert one.say(text).endswith("Hello!")

    model.respond = respond
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(talk, range(32)))
    for request in model.requests[64:]:
        number, prompt = request["messages"][-1]["content"].split()[-1][:-1], json.dumps(request)
        assert prompt.count("Codeword: own") == prompt.count(f"Codeword: own{number}word") == 2
    assert list(memory.home.faults) == []


def test_a_request_past_the_limit_is_refused(url):
    response = http.post(f"{url}/v1/chat/completions", content=b" " * (64 * 2**20 + 1))
    assert (response.status_code, "limit of 64 MB" in response.text) == (400, True)


def nested(depth):
    return b'{"messages":[{"role":"user","content":"hi"}],"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        (nested(201), "200 levels"),
        (nested(980), "200 levels"),
        (nested(100_000), "200 levels"),
        (b'{"x":[' + b"[]," * 1_000_000 + b"[]]}", "2,000,000 commas"),
    ],
    ids=["201 deep", "980 deep", "100,000 deep", "many values"],
)
@pytest.mark.parametrize("path", ["v1/chat/completions", "tools/recall"])
def test_json_past_a_limit_is_refused_by_name(url, path, body, limit):
    response = http.post(f"{url}/{path}", content=body)
    assert (response.status_code, f"limit of {limit}" in response.text) == (400, True)


def test_a_request_may_be_as_deep_as_the_limit_but_not_have_too_many_messages(url):
    assert http.post(f"{url}/v1/chat/completions", content=nested(200)).status_code == 200
    response = http.post(f"{url}/v1/chat/completions", json={"messages": [{"role": "user", "content": "a"}] * 50_001})
    assert (response.status_code, "limit of 50,000 messages" in response.text) == (400, True)


def test_a_form_with_too_many_fields_is_refused(url):
    response = http.post(f"{url}/do/remember", content=b"text=a&" * 1000, headers={"origin": url})
    assert (response.status_code, response.json()) == (413, {"error": "A form may have 32 MB and 1,000 fields."})


def test_a_tool_loop_of_10_000_steps_keeps_its_question_and_its_last_steps(chat, model):
    talk, call = chat(), {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
    results = [{"role": "tool", "content": f"Result {number}"} for number in range(10_000)]
    talk.messages = [{"role": "user", "content": "Go."}, *(message for result in results for message in (call, result))]
    talk.go_on()
    assert 100 < len(model.messages) < 1000
    assert model.messages == [talk.messages[0], *talk.messages[-len(model.messages) : -1]]


def test_a_program_may_end_without_closing_while_vectors_are_being_made(home):
    (home / "notes").mkdir(parents=True)
    (home / "notes/long.md").write_text("".join(f"Sentence {n} is of bees. " for n in range(40_000)), encoding="utf-8")
    program = "import backstory, time; print(len(backstory.Memory().search('bees'))); time.sleep(1)"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "1\n", "")


def test_a_store_of_a_later_release_is_left_alone(home):
    (home / "state").mkdir(parents=True)
    (home / "state/version").write_bytes(b"2\n")
    with pytest.raises(BackstoryError, match="newer Backstory"):
        Memory(home)
