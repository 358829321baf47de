"""Replays long histories as single chats through the proxy, into a scripted model with a 4,096-token context.

    python bench/compaction.py DATA_FOLDER/beam.jsonl [--histories N]

Tokens are counted with SmolLM2's tokenizer. The model's summaries say nothing, so only recall can bring evidence back.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from referee import History, message_texts, read_histories, shows, squeeze
from tokenizers import Tokenizer

from backstory import Memory
from backstory.doors.http.server import Server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted import Chat, Model

CONTEXT, REPLY = 4096, 512
SUMMARY = "The user and the assistant talked. " + " ".join(f"Then came matter {number}." for number in range(40))
tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")).compile()


@cache
def count(text: str) -> int:
    """With the five tokens that the chat template puts around a message."""
    return len(tokenizer.encode(text)) + 5


def sliding_window(messages: list[dict[str, str]]) -> str:
    kept, room = [], CONTEXT - REPLY
    for message in reversed(messages):
        if (room := room - count(message["content"])) < 0:
            break
        kept.append(message["content"])
    return " ".join(reversed(kept))


def replay(history: History, home: Path, tally: Counter[str], evidence: dict[str, list[float]]) -> None:
    model, reply = Model(), ""
    model.load(CONTEXT)

    def respond(body: dict) -> str:
        newest = body["messages"][-1]["content"]
        is_summary = newest.startswith("<conversation>")
        size = sum(count(message["content"]) for message in body["messages"]) + body.get("max_tokens", 0)
        tally["summary calls" if is_summary else "turns"] += 1
        tally["over, by the newest message alone" if count(newest) > CONTEXT else "over the context"] += size > CONTEXT
        return SUMMARY if is_summary else reply

    model.respond, texts = respond, message_texts(history)
    messages = [message for chat in history["chats"] for message in chat["messages"]]
    with Memory(home, upstream=model.url, port=0, learn=False) as memory, Server(memory).in_background() as url:
        chat = Chat(url)
        for ask, answer in zip(messages[::2], messages[1::2], strict=True):
            reply = answer["content"]
            chat.say(ask["content"])
        memory.catch_up()
        reply, alone = "I see.", [memory.recall(question["question"]).text for question in history["questions"]]
        for question, recalled in zip(history["questions"], alone, strict=True):
            chat.say(question["question"])
            prompts = {
                "backstory": model.prompt,
                "recall alone": recalled,
                "sliding window": sliding_window(chat.messages[:-1]),
            }
            for name, prompt in prompts.items():
                shown = [shows(squeeze(prompt), texts[id]) for id in question["evidence"]]
                evidence.setdefault(name, []).append(statistics.fmean(shown))
            del chat.messages[-2:]
    model.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--histories", type=int)
    arguments, tally, evidence = parser.parse_args(), Counter[str](), {}
    for history in read_histories(arguments.set)[: arguments.histories]:
        with tempfile.TemporaryDirectory() as home:
            replay(history, Path(home), tally, evidence)
    print(
        json.dumps(
            {**tally, "evidence": {name: round(statistics.fmean(shares), 3) for name, shares in evidence.items()}}
        )
    )


if __name__ == "__main__":
    main()
