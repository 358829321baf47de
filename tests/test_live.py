"""The official client, through Backstory, to real model servers."""

import json
import re

import pytest
import servers
from openai import OpenAI
from scripted import http

from backstory import Memory

pytestmark = pytest.mark.live
ANECDOTE = "Last spring my parrot Kiwi escaped and was found on the roof of the town library, whistling a tango."
REPLY = (
    "From what you have told me, it has been quite a journey, and not without its setbacks. If you would like to get "
    "more out of it this year, start with a careful look at its condition, make a short list of what needs doing, and "
    "set aside one afternoon a month for upkeep. Would you like me to draft such a list?"
)


class Talk:
    def __init__(self, url, system="You are a helpful assistant."):
        self.url, self.messages = url, [{"role": "system", "content": system}]

    def say(self, text, max_tokens=24):
        self.messages.append({"role": "user", "content": text})
        options = {"model": "m", "messages": self.messages, "max_tokens": max_tokens, "temperature": 0}
        with OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0) as client:
            chunks = list(
                client.chat.completions.create(**options, stream=True, stream_options={"include_usage": True})
            )
        self.prompt_tokens = chunks[-1].usage and chunks[-1].usage.prompt_tokens
        reply = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        self.messages.append({"role": "assistant", "content": reply})
        return reply


@pytest.fixture(params=["ollama", "llama-server"])
def upstream(request, tmp_path):
    with servers.ollama(tmp_path) if request.param == "ollama" else servers.llama_server("small.gguf", 2048) as url:
        yield url


def test_a_fact_and_an_anecdote_reach_the_model_after_a_kill(upstream, home, model):
    question = "Where was my parrot found?"
    with servers.backstory(upstream, home) as url:
        bare = Talk(url)
        bare.say("Where is the parrot found?")
        first = Talk(url)
        assert first.say("remember: my name is Yusuf").startswith("[Backstory] Saved for all chats")
        assert first.say(ANECDOTE)
    with servers.backstory(upstream, home) as url:
        second = Talk(url)
        assert second.say(question)
        assert second.prompt_tokens > bare.prompt_tokens + 50
        assert re.search(r"User name: Yusuf.*town library", second.say("/memories why"), re.DOTALL)
        assert re.search(r"Context: (2,048|4,096) tokens \(m", second.say("/memories status"))
    servers.tap(model, upstream)
    with servers.backstory(model.url, home) as url:
        assert Talk(url).say("What did my parrot whistle?")
    assert ("User name: Yusuf" in model.prompt, ANECDOTE in model.prompt) == (True, True)


def test_a_saved_range_is_injected_elsewhere_and_removed(upstream, home, model):
    servers.tap(model, upstream)
    with servers.backstory(model.url, home) as url:
        first, second, asked = Talk(url), Talk(url), ["Name a herb.", "Name a river.", "Name a planet."]
        replies = [first.say(text).strip() for text in asked]
        assert "Saved 2 exchanges" in first.say("save memory 2 to 3; category quiz; name answers")
        second.say("/memories inject quiz/answers")
        second.say("Hello")
        assert [
            f"User: {ask}\nAssistant: {reply}" in model.added for ask, reply in zip(asked, replies, strict=True)
        ] == [False, True, True]
        second.say("/memories remove quiz/answers")
        second.say("Name a river, please.")
        assert ("quiz/answers" in model.prompt, "Name a river." in model.prompt) == (False, False)


TOPICS = [
    "beehive",
    "kayak",
    "violin",
    "telescope",
    "greenhouse",
    "motorbike",
    "aquarium",
    "kiln",
    "loom",
    "drone",
    "sauna",
    "windmill",
]


def test_the_servers_cache_does_at_least_half_of_the_work(home, model, tmp_path):
    """The baseline replays the very same requests, with each turn's excerpts in the system message instead."""
    lines = []
    for number, topic in enumerate(TOPICS):
        said = [
            f"I bought the {topic} from a neighbour for {number + 2}0 euros, and it took two days to get it home.",
            f"The {topic} broke in its first winter, so I rebuilt the {topic} with parts from a scrapyard.",
            f"These days the {topic} is behind the shed, and my niece looks after the {topic} when I travel.",
        ]
        messages = [
            {"role": "user", "content": f"{text} I still think about that quite often, to be honest."} for text in said
        ]
        lines.append(json.dumps({"id": topic, "created": f"2026-01-{number + 1:02}T10:00:00", "messages": messages}))
    (tmp_path / "chats.jsonl").write_text("\n".join(lines), encoding="utf-8")
    with Memory(home) as memory:
        memory.import_chats(tmp_path / "chats.jsonl")
    with servers.llama_server("tiny.gguf", 8192) as upstream:
        answers, relay = servers.tap(model, upstream), model.respond
        # A model with one layer says next to nothing, so the chat is given replies of an ordinary length.
        model.respond = lambda body: relay(body) | {"content": REPLY}
        with servers.backstory(model.url, home) as url:
            talk = Talk(url)
            for topic in TOPICS:
                talk.say(f"What do you remember about my {topic}?", max_tokens=1)
                assert f"bought the {topic}" in model.messages[-1]["content"]
        ours, baseline = sum(answer["timings"]["prompt_n"] for answer in answers), 0
        for number, request in enumerate(model.requests, 1):
            recalled = request["messages"][-1]["content"].rpartition("\n\n")[0]
            system = {"role": "system", "content": f"{talk.messages[0]['content']}\n\n{recalled}"}
            body = {"messages": [system, *talk.messages[1 : 2 * number]], "max_tokens": 1}
            baseline += http.post(f"{upstream}/chat/completions", json=body).json()["timings"]["prompt_n"]
    print(f"Prompt tokens processed: {ours} against {baseline}")
    assert ours <= baseline / 2


def test_forty_turns_fit_a_small_context(home, model):
    with servers.llama_server("small.gguf", 2048) as upstream:
        answers = servers.tap(model, upstream)
        with servers.backstory(model.url, home) as url:
            talk = Talk(url)
            for number in range(40):
                topic, hours = TOPICS[number % len(TOPICS)], number % 5 + 1
                text = f"On day {number} I worked on the {topic} for {hours} hours and spent {number * 17}.50 euros."
                talk.say(f"{text} It went more slowly than I had hoped. What should I do next?", max_tokens=40)
    assert [answer for answer in answers if "error" in answer] == []
    assert len(model.messages) < len(talk.messages) - 20
