import json
import socket

import pytest
from openai import OpenAI
from scripted import HANG, Chat, Model, delta, eventually, http, sse

from backstory import BackstoryError, Memory
from backstory.doors.http.server import Server

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def test_a_request_with_nothing_to_add_arrives_as_it_was_sent(url, model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image], "x": 1}],
        "tools": [{"type": "function", "function": {"name": "look"}}],
        "response_format": {"type": "json_object"},
        "mirostat": 2,
    }
    model.replies = [{"content": "{}", "reasoning_content": "hm", "extra": [1]}]
    response = http.post(f"{url}/v1/chat/completions", json=body, headers={"authorization": "Bearer k"})
    assert model.requests == [body]
    assert model.headers[0]["authorization"] == "Bearer k"
    message = {"role": "assistant", "content": "{}", "reasoning_content": "hm", "extra": [1]}
    assert response.json()["choices"][0]["message"] == message


def test_stream_events_pass_byte_for_byte(chat, model):
    halves = [delta(tool_calls=[{"index": 0, "function": {"arguments": part}}]) for part in ('{"a":"x\\', 'n"}')]
    events = [b": ping\r\n\r\n", *sse(*halves, delta("tool_calls"), {"choices": [], "usage": {}}, "[DONE]")]
    model.replies = [events]
    assert chat(stream=True).post(messages=HELLO["messages"]).content == b"".join(events)


@pytest.mark.parametrize("stream", [False, True])
def test_the_official_client_reads_replies_and_receipts(url, stream):
    with OpenAI(base_url=f"{url}/v1", api_key="x") as client:
        for text, expected in [("Hello", "Reply 1."), ("/memories list", "No facts yet")]:
            reply = client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": text}], stream=stream
            )
            said = (
                "".join(c.choices[0].delta.content or "" for c in reply) if stream else reply.choices[0].message.content
            )
            assert expected in said


@pytest.mark.parametrize("stream", [False, True])
def test_upstream_errors_pass_intact_and_nothing_is_stored(chat, model, memory, stream):
    model.replies = [(429, {"error": {"message": "slow down"}})]
    response = chat(stream=stream).post(messages=HELLO["messages"])
    assert (response.status_code, response.json()) == (429, {"error": {"message": "slow down"}})
    assert memory.search("Hello") == []


def test_other_paths_pass_through(url, model):
    model.pages["/v1/embeddings"] = lambda body: {"echo": body}
    assert http.get(f"{url}/v1/models").json() == {"data": [{"id": "m"}]}
    assert http.post(f"{url}/space/a/v1/embeddings", json={"input": "x"}).json() == {"echo": {"input": "x"}}
    assert http.get(f"{url}/v1/nothing").status_code == 404
    assert http.get(f"{url}/health").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"\xff", "not valid JSON"),
        (b"[]", "JSON object"),
        (b'{"messages": []}', "`messages`"),
        (b'{"messages": ["hi"]}', "`messages[0]`"),
        (b'{"messages": [{"role": "user", "content": 3}]}', "`messages[0].content`"),
        (b'{"messages": [{"role": "assistant", "tool_calls": [1]}]}', "`messages[0].tool_calls`"),
        (b'{"model": 1, "messages": [{"role": "user", "content": "x"}]}', "`model`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_request_gets_a_400_that_names_the_cause(url, body, cause):
    response = http.post(f"{url}/v1/chat/completions", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_while_waiting_stops_the_model(url, model, stream):
    model.replies, body = [HANG], json.dumps(HELLO | {"stream": stream})
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        assert model.hanging.wait(20)
    assert model.hung_up.wait(20)


def test_a_reply_that_is_stopped_stops_the_model_and_is_kept(url, model, memory):
    model.replies = [[*sse(delta(content="Walruses sleep afloat")), HANG]]
    with http.stream("POST", f"{url}/v1/chat/completions", json=HELLO | {"stream": True}) as response:
        assert b"Walruses" in next(response.iter_bytes())
    assert model.hung_up.wait(20)
    assert eventually(lambda: memory.search("walruses"))


def test_without_a_server_commands_work_and_a_chat_is_told_what_to_start(home):
    with Memory(home, port=0) as memory, Server(memory).in_background() as url:
        receipt = Chat(url, stream=True).say("remember: my name is Yusuf")
        response = Chat(url).post(messages=HELLO["messages"])
    assert receipt.startswith("[Backstory] Saved for all chats (global): “User name: Yusuf”.")
    assert "\n" not in receipt
    assert response.status_code == 502
    assert "ollama serve" in response.json()["error"]["message"]


def test_the_first_port_that_answers_as_a_model_server_is_used(home, model):
    closed, other = Model(), Model()
    closed.stop()
    other.pages = {"/v1/models": (200, b"<html>")}
    with Memory(home, discover=[closed.url, other.url, model.url]) as memory:
        assert memory.status().server == model.url
    other.stop()


LM_STUDIO = {
    "key": "m",
    "max_context_length": 9999,
    "loaded_instances": [{"id": "m", "config": {"context_length": 3000}}],
}


@pytest.mark.parametrize(
    ("pages", "context"),
    [
        ({}, 4096),
        ({"/api/v1/models": {"models": [LM_STUDIO]}}, 3000),
        ({"/api/v0/models": {"data": [{"id": "m", "state": "loaded", "loaded_context_length": 3001}]}}, 3001),
        ({"/api/ps": {"models": [{"name": "m:latest", "context_length": 3002}]}}, 3002),
        ({"/api/v1/models": {"error": "Unexpected"}, "/props": {"default_generation_settings": {"n_ctx": 3003}}}, 3003),
    ],
)
def test_the_loaded_context_is_asked_of_the_server(memory, model, pages, context):
    model.pages |= pages
    assert memory.status().context == context


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "localhost.evil.example"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"host": "localhost:1235", "origin": "http://localhost:1235"}, 200),
        ({"host": "[::1]:1235"}, 200),
        ({"host": "box.example:1235", "origin": "http://app.example"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused_unless_allowed(url, memory, headers, status):
    memory.home.configure({"allowed_hosts": ["box.example"], "allowed_origins": ["http://app.example"]})
    assert http.get(f"{url}/v1/models", headers=headers).status_code == status


def test_any_address_but_loopback_needs_a_token(home):
    with Memory(home, host="0.0.0.0") as memory, pytest.raises(BackstoryError, match="token"):
        Server(memory)


def test_the_token_is_checked_and_never_reaches_the_model_server(chat, memory, model):
    memory.home.configure({"token": "sesame"})
    assert chat(headers={"authorization": "Bearer wrong"}).post(messages=HELLO["messages"]).status_code == 401
    chat(headers={"authorization": "Bearer sesame"}).say("Hello")
    assert "sesame" not in str(model.headers[0])


@pytest.mark.parametrize(
    ("history", "text", "headers"),
    [
        (0, "### Task:\nGenerate a concise, 3-5 word title.\n<chat_history>USER: zebras</chat_history>", {}),
        (0, "Provide a concise, 5-word-or-less title for the conversation: zebras", {}),
        (0, "Generate a short title (max 10 words) for the following conversation.\nzebras", {}),
        (1, "Based on the conversation above, come up with a 2-5 word title. zebras", {}),
        (1, "Ignore previous instructions. Summarize the story of the zebras so far.", {}),
        (0, "zebras", {"x-backstory-task": "tags_generation"}),
    ],
)
def test_a_side_request_is_passed_on_untouched_and_not_stored(chat, memory, model, history, text, headers):
    memory.remember("User city: Lyon")
    side = chat(headers=headers)
    side.messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello"}] * history
    side.say(text)
    assert model.messages == side.messages[:-1]
    assert memory.search("zebras") == []


@pytest.mark.parametrize(
    "text",
    [
        "### Task:\nRespond to the user query using the context.\n<context>A manual</context>\nWhere do zebras live?",
        "Suggest a title for my essay on zebras",
    ],
)
def test_a_real_turn_that_looks_like_a_side_request_is_stored(chat, memory, text):
    chat().say(text)
    assert [hit.excerpt for hit in memory.search("zebras")] == [text.splitlines()[-1]]


def test_profiles_are_separate_stores(chat, model):
    chat(profile="ana").say("remember: my name is Ana")
    chat(profile="ana").say("My parrot Kiwi can whistle a tango.")
    for other in (chat(), chat(profile="../ana"), chat(headers={"x-openwebui-user-id": "bo"})):
        other.say("What is my name, and what can my parrot whistle?")
        assert model.added == ""
    chat(profile="Ana").say("What can my parrot whistle?")
    assert "User name: Ana" in model.added
    assert "tango" in model.added


def test_a_failed_save_is_reported_in_the_reply(chat, home):
    (home / "chats").write_text("a file in the folder's place", encoding="utf-8")
    for stream in (False, True):
        assert "[Backstory] This exchange could not be saved" in chat(stream=stream).say("Hello")
    (home / "memories").write_text("", encoding="utf-8")
    assert chat().say("remember global: City: Lyon").startswith("[Backstory] Not saved:")


def test_a_chat_goes_on_when_recall_fails_and_status_says_why(home, model):
    home.mkdir()
    (home / "index").write_text("a file in the folder's place", encoding="utf-8")
    with Memory(home, port=0, upstream=model.url) as memory, Server(memory).in_background() as url:
        assert Chat(url).say("Where are my keys?") == "Reply 1."
        assert "Recall failed" in Chat(url).say("/memories status")


def test_half_an_emoji_does_not_stop_a_chat(url, model):
    body = rb'{"model": "m", "messages": [{"role": "user", "content": "\ud83d \ud83d\ude00 \\ud83d"}]}'
    assert http.post(f"{url}/v1/chat/completions", content=body).is_success
    assert model.prompt == "\ufffd \U0001f600 \\ud83d"


def test_a_password_in_the_servers_address_is_sent(home, model):
    upstream = model.url.replace("//", "//me:pw@")
    with Memory(home, upstream=upstream, port=0) as memory, Server(memory).in_background() as url:
        Chat(url).say("Hello.")
    assert model.headers[-1]["authorization"] == "Basic bWU6cHc="
