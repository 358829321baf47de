"""A model server that says what a test tells it to, and a client that chats as people's clients do."""

import base64
import contextlib
import json
import re
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2 as httpx

from backstory.base.files import read_bytes
from backstory.base.model import client_options

http = httpx.Client(**client_options() | {"timeout": 60})


def eventually(check, seconds=20):
    """For what another thread or process does in its own time."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def stored(home):
    """All that the files of a home hold, the history's encoded copies included."""
    data = b"\n".join(read_bytes(path) or b"" for path in home.rglob("*") if path.is_file())
    copies = map(base64.b64decode, re.findall(rb'"before":"([\w+/=]*)"', data))
    return b"\n".join([data, *copies]).decode(errors="ignore")


def sse(*chunks):
    return [f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n".encode() for chunk in chunks]


def delta(finish=None, **fields):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


HANG = object()
"""As a reply, or as one of its events: say nothing more until the client hangs up."""


class Model(ThreadingHTTPServer):
    """`replies` are used up in order, and then `respond(body)` answers.

    A reply is text, a message (with an optional `finish_reason`), `(status, body)`, a list of raw events, or HANG.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.headers = [], [], []
        self.respond = lambda body: f"Reply {len(self.requests)}."
        self.pages = {"/v1/models": {"data": [{"id": "m"}]}}
        """Other paths: JSON, or a function from the request's body to JSON or to `(status, body)`."""
        self.hanging, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def load(self, context):
        self.pages["/props"] = {"model_alias": "m", "default_generation_settings": {"n_ctx": context}}

    def stop(self):
        self.shutdown()
        self.server_close()

    @property
    def messages(self):
        return self.requests[-1]["messages"]

    @property
    def prompt(self):
        """All the text of the last request."""
        return "\n".join(str(message.get("content")) for message in self.messages)

    @property
    def added(self):
        """What Backstory added to the last request."""
        return "\n".join(re.findall(r"<memory>.*?</memory>", self.prompt, re.DOTALL))


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self, body=None):
        page = self.server.pages.get(self.path, (404, {"error": "no such page"}))
        page = page(body) if callable(page) else page
        self.send(*page if isinstance(page, tuple) else (200, page))

    def do_POST(self):
        body, model = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        model.headers.append(self.headers)
        if self.path != "/v1/chat/completions":
            self.do_GET(body)
            return
        model.requests.append(body)
        reply = model.replies.pop(0) if model.replies else model.respond(body)
        with contextlib.suppress(ConnectionError):
            self.answer({"content": reply} if isinstance(reply, str) else reply, body.get("stream"))

    def answer(self, reply, streamed):
        if reply is HANG:
            self.hang()
        elif isinstance(reply, tuple):
            self.send(*reply)
        elif isinstance(reply, list):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in reply:
                self.hang() if event is HANG else self.wfile.write(event)
        else:
            message = {"role": "assistant", "content": None, **reply}
            finish = message.pop("finish_reason", "tool_calls" if "tool_calls" in message else "stop")
            if not streamed:
                choice = {"index": 0, "message": message, "finish_reason": finish}
                self.send(200, {"id": "c", "object": "chat.completion", "model": "m", "choices": [choice]})
                return
            words = [delta(content=word) for word in re.findall(r"\s*\S+\s*", message["content"] or "")]
            self.answer(sse(delta(**message | {"content": None}), *words, delta(finish), "[DONE]"), True)

    def hang(self):
        self.server.hanging.set()
        if select.select([self.connection], [], [], 30)[0]:
            self.server.hung_up.set()

    def send(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Chat:
    """Keeps a history, and sends all of it with each message. Keywords become `X-Backstory-` headers."""

    def __init__(self, url, system=None, stream=False, headers=(), **ours):
        self.url, self.stream = url, stream
        self.headers = {f"x-backstory-{name.replace('_', '-')}": value for name, value in ours.items()} | dict(headers)
        self.messages = [{"role": "system", "content": system}] if system else []

    def post(self, **fields):
        body = {"model": "m", "messages": self.messages, "stream": self.stream, **fields}
        return http.post(f"{self.url}/v1/chat/completions", json=body, headers=self.headers)

    def say(self, content, **fields):
        self.messages.append({"role": "user", "content": content})
        return self.go_on(**fields)

    def go_on(self, **fields):
        response = self.post(**fields)
        assert response.status_code == 200, response.text
        if self.stream:
            *chunks, done = (line[6:] for line in response.text.splitlines() if line)
            assert done == "[DONE]", response.text
            deltas = [choice["delta"] for chunk in chunks for choice in json.loads(chunk)["choices"]]
            message = {"role": "assistant", "content": "".join(part.get("content") or "" for part in deltas)}
        else:
            message = response.json()["choices"][0]["message"]
        self.messages.append(message)
        return message["content"]

    def regenerate(self):
        self.messages.pop()
        return self.go_on()

    def edit(self, turns_back, content):
        del self.messages[-2 * turns_back :]
        return self.say(content)
