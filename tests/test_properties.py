import itertools
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Memory
from backstory.base.secrets import redact
from backstory.base.text import split, tokens
from backstory.kinds.archive import Header, Message
from backstory.work.compaction.measure import weigh
from backstory.work.seeds.grammar import Save, parse_save
from backstory.work.turn import grammar
from backstory.work.turn.conversation import Caller

sharing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
words = st.from_regex(r"[b-dfgxz]{3,8}", fullmatch=True)


@pytest.fixture
def fresh(tmp_path):
    count = itertools.count()
    return lambda **settings: Memory(tmp_path / str(next(count)), embedder="none", summarize=False, **settings)


def send(memory, messages, chat="", reply="Noted."):
    """One turn, as the proxy takes it. Gives the turn and what the client then holds as the reply."""
    turn = memory.turn({"model": "m", "messages": messages}, Caller(chat=chat))
    list(turn.prepare())
    text = turn.answer or turn.prefix + reply + turn.finish({"role": "assistant", "content": reply})
    turn.close()
    assert list(memory.home.faults) == []
    return turn, {"role": "assistant", "content": text}


@given(words, st.sampled_from(["remember: x", "/compact", "/memories list", "save memory 3", "forget: y"]), st.text())
def test_only_the_start_of_a_message_makes_a_command(word, command, rest):
    assert grammar.parse(command, "/compact")
    assert grammar.parse(f"{word} {command}{rest}", "/compact") is None


@given(
    st.sampled_from(["save memory", "SVMEM", "store memories msgs", "persist mry #"]),
    st.lists(st.integers(1, 999), min_size=2, max_size=2).map(sorted),
    st.sampled_from([" to ", "-", "thru", " too message "]),
    st.sampled_from(["; ", ",", ". ", " "]),
    st.permutations(["category", "name"]),
    st.sampled_from([" ", ": ", " is "]),
    words,
)
def test_a_save_is_read_however_it_is_put_together(verb, numbers, to, delimiter, keys, gap, word):
    fields = "".join(f"{delimiter}{key}{gap}{word}{key[0]}" for key in keys)
    assert parse_save(f"{verb}{numbers[0]}{to}{numbers[1]}{fields}") == Save(*numbers, f"{word}c", f"{word}n")


@sharing_fixtures
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["say", "say", "regenerate", "edit"])), max_size=14),
    st.booleans(),
)
def test_the_archive_holds_what_each_client_kept(fresh, steps, with_header):
    chats, count = [[], [], []], itertools.count()
    with fresh() as memory:
        for number, step in [(0, "say"), (1, "say"), (2, "say"), *steps]:
            messages = chats[number]
            if step == "regenerate":
                messages.pop()
            else:
                del messages[len(messages) - 2 * (step == "edit" and len(messages) > 2) :]
                messages.append({"role": "user", "content": f"ask{next(count)}"})
            messages.append(send(memory, messages, str(number) * with_header, f"reply{next(count)}")[1])
        stored = [memory.chats.load(path.stem).messages for path in memory.chats.folder.iterdir()]
    assert sorted([m.content for m in chat] for chat in stored if chat) == sorted(
        [m["content"] for m in chat] for chat in chats
    )


@sharing_fixtures
@given(
    st.sampled_from([1024, 4096]),
    st.booleans(),
    st.lists(
        st.tuples(st.sampled_from(["say", "say", "remember", "forget"]), st.integers(0, 3), st.integers(1, 40)),
        max_size=14,
    ),
)
def test_every_prompt_is_well_formed_within_its_limits_and_free_of_what_was_forgotten(fresh, context, system, steps):
    topics, messages, facts = (
        ["otter", "heron", "badger", "gecko"],
        [{"role": "system", "content": "Be brief."}] * system,
        set(),
    )
    with fresh(context_tokens=context) as memory:
        for topic in topics:
            memory.chats.append(
                Header(id=topic), [Message(role="user", content=f"My {topic} lives by the river. " * 12)]
            )
        for step, topic, length in steps:
            fact = f"Label {topic}: secret{topics[topic]}"
            text = {"say": f"Where does my {topics[topic]} live? " * length, "remember": f"remember global: {fact}"}
            messages.append({"role": "user", "content": text.get(step, f"forget: Label {topic}")})
            facts = facts | {fact} if step == "remember" else facts - {fact} if step == "forget" else facts
            turn, reply = send(memory, messages)
            messages.append(reply)
            if not turn.answer:
                sent = turn.request["messages"]
                prompt = "\n".join(message["content"] for message in sent)
                added = "".join(part.partition("</memory>")[0] for part in prompt.split("<memory>")[1:])
                assert re.fullmatch("s?(ua)*u", "".join(message["role"][0] for message in sent))
                assert (tokens(added) <= context // 4, weigh(sent) <= context, "[Backstory]" in prompt) == (
                    True,
                    True,
                    False,
                )
                possible = (f"Label {number}: secret{name}" for number, name in enumerate(topics))
                assert {fact for fact in possible if fact in prompt} == facts


@sharing_fixtures
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).filter(str.strip), min_size=1, max_size=4
    )
)
def test_facts_read_back_and_undo_restores_every_earlier_file(fresh, values):
    with fresh() as memory:
        file, states = memory.facts.folder / "global.md", []
        for number, value in enumerate(values):
            states.append(file.exists() and file.read_bytes())
            [saved] = memory.remember(f"Label {'abcd'[number]}: {value}")
            assert memory.read(saved.fact.id) == " ".join(f"Label {'abcd'[number]}: {value}".split())
        for state in reversed(states):
            memory.undo()
            assert (file.exists() and file.read_bytes()) == state


@sharing_fixtures
@given(st.text(min_size=1), st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=3))
def test_a_chat_with_any_id_and_text_reads_back(fresh, id, texts):
    with fresh() as memory:
        memory.chats.append(Header(id=id), [Message(role="user", content=text) for text in texts])
        [file] = memory.chats.folder.iterdir()
        assert [message.content for message in memory.chats.load(id).messages] == list(map(redact, texts))
        assert json.loads(file.read_bytes().split(b"\n")[0])["id"] == id


@given(st.text(" \n.aB?。", max_size=400))
def test_passages_join_up_to_their_text(text):
    pieces = split(text, 20, 50)
    assert "".join(pieces) == text
    assert all(len(piece.rstrip()) <= 50 for piece in pieces)


@sharing_fixtures
@given(st.lists(st.sampled_from(["say", "say", "say", "regenerate", "forget", "rename", "edit by hand"]), max_size=10))
def test_an_index_that_follows_a_chat_ends_as_one_built_afresh(fresh, steps):
    with fresh() as memory:
        messages = []
        for number, step in enumerate(["say", *steps]):
            if step in ("say", "regenerate"):
                ask = {"role": "user", "content": f"Bee word{number}."}
                messages = [*messages, ask] if step == "say" else messages[:-1]
                messages.append(send(memory, messages, "c", f"Bee reply{number}.")[1])
            elif step == "forget" and len(memory.chats.load("c").messages) > 1:
                memory.forget("chat:c#2")
            elif step == "rename":
                memory.name_chat("c", f"Title {number}")
            elif step == "edit by hand":
                (path := memory.chats.path("c")).write_bytes(path.read_bytes().replace(b"word", b"ward", 1))
                memory.library.rescan()
            memory.search("bee")

        def found():
            return [memory.search(f"{word}{n}") for word in ("word", "ward", "reply") for n in range(len(steps) + 1)]

        followed = found()
        assert (memory.reindex(), found()) == ({"chat": 1}, followed)
