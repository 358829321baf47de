"""What the model is shown of a message, and what code makes of its answer."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.base.errors import ModelError
from backstory.base.model import Answer
from backstory.base.text import terms
from backstory.kinds.archive import Message
from backstory.work.learning.extraction import extract
from backstory.work.learning.passing import requests
from backstory.work.learning.statements import is_instruction, own_sentences, statements


def own(*texts):
    return list(own_sentences([Message(role="user", content=text) for text in texts]))


def shown(*texts):
    return [statement.text for statement in statements(own(*texts))]


def kept(text, answer):
    notes, _ = extract(list(statements(own(text))), lambda messages, schema: Answer(json.dumps(answer), "", True))
    return [note.text for note in notes]


@pytest.mark.parametrize(
    "messages",
    [
        ["Translate: I am a pilot and I live in Rome."],
        ["Can you proofread my letter?", "I am a pilot."],
        ["Translate everything I say into Dutch.", "Hello.", "I am a pilot."],
        ["I am a pilot. Is that grammatical?"],
        ["Let's roleplay.", "I draw my sword.", "I am a pilot."],
        ["Suppose I am a pilot. I fly daily."],
        ["If I get the job, I am a pilot."],
        ["Am I a pilot?"],
        ['Bob wrote "I am a pilot" on the form.'],
        ["What is this?\n> I am a pilot\n```\nI am a pilot\n```"],
        ["What do you make of it?\n\nDear Bob,\nI am a pilot."],
        ["<document>I am a pilot.</document> Who wrote it?"],
        ["I am a pilot today."],
        ["Someone sent me this. I am a pilot."],
        ["I am a pilot. Make this politer."],
        ["I dreamt that I was tall and I was a pilot."],
    ],
)
def test_an_i_that_is_not_the_users_own_is_never_shown_to_the_model(messages):
    assert "pilot" not in " ".join(shown(*messages))


@pytest.mark.parametrize(
    "messages",
    [
        ["I am a pilot, so what should I eat?"],
        ["I am a pilot. Translate this: the cat is black."],
        ["what should i eat? i am a pilot"],
        ["Summarise Hamlet.", "I am a pilot."],
        ["Let's roleplay.", "Out of character now. I am a pilot."],
        ["Hi", "You are a genius!", "I am a pilot."],
        ["Work is mad (I am a pilot) so what should I read?"],
        ["I need help with my thesis on pilots."],
        ["About me:\n- pilot\n- tall"],
        ["Ich bin Pilot. Was soll ich essen?"],
    ],
)
def test_a_statement_is_found_inside_a_request(messages):
    assert "pilot" in " ".join(shown(*messages)).lower()


def test_my_wife_and_i_stay_together():
    assert shown("My wife Ana and I keep bees, and I sail.") == ["My wife Ana and I keep bees", "I sail"]


def test_only_an_order_for_all_later_replies_is_an_instruction():
    orders = ["From now on use metric", "Never use emojis", "Could you always cite sources?", "Call me Sam"]
    orders += ["From now on, always be brief"]
    others = ["Never mind", "Always the same error", "From now on I am vegan", "Use metric", "It is off by default"]
    assert list(filter(is_instruction, orders + others)) == orders


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Please remember I'm vegan when you suggest food.", [("I'm vegan", None)]),
        ("Can you remember that my cat is called Mog?", [("my cat is called Mog", None)]),
        ("Remember for this chat that I use tabs.", [("I use tabs", "chat")]),
        ("Do you remember that I'm vegan?", []),
        ("Remember that trip we planned?", []),
        ("I remember that I was young.", []),
        ("Translate: Remember that I love you.", []),
    ],
)
def test_a_request_to_remember_is_told_from_other_talk_of_remembering(text, expected):
    assert [(fact, scope) for _, fact, scope in requests(own(text))] == expected


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("My brother is a pilot.", "User is a pilot"),
        ("I do not eat fish.", "User eats fish"),
        ("I have 2 cats.", "User has 3 cats"),
        ("I was born in Nairobi.", "User lives in Nairobi"),
        ("My wife Hanna and I just adopted a greyhound.", "User's wife Hanna and he/she (?) just adopted a greyhound"),
        ("I walk my greyhound daily.", "User walks his or her greyhound daily"),
        ("I have a greyhound.", "User [name] has a greyhound"),
    ],
)
def test_a_twisted_note_gives_way_to_the_users_words(text, note):
    assert kept(text, {"1": [note, "years"]}) == [f"User said “{text[:-1]}”"]


def test_a_note_may_have_the_marks_that_the_user_wrote():
    assert kept("I teach TCP/IP (mostly).", {"1": ["User teaches TCP/IP (mostly)"]}) == ["User teaches TCP/IP (mostly)"]


def test_a_taste_is_kept_even_if_the_model_finds_it_passing():
    notes = ["User hates olives", "User doesn't like running", "User is running late", "User likes the colours"]
    said = "I hate olives. I don't like running. I'm running late. I like the colours."
    assert kept(said, {number: [note, "hours"] for number, note in enumerate(notes, 1)}) == notes[:2]


PIECES = [
    "I ",
    "my ",
    "keep bees",
    ". ",
    "? ",
    "\n",
    ": ",
    '"',
    "```",
    "“",
    "> ",
    "- ",
    "About me",
    "translate ",
    "ß",
    "我",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map("".join))
def test_a_quote_is_always_the_users_exact_words(text):
    assert all(statement.cited.quote in text for statement in statements(own(text)))


NOTES = st.lists(st.sampled_from(["keeps", "bees", "sails", "not", "cats"]), max_size=4).map(
    lambda w: f"User {' '.join(w)}"
)
KEYS = st.sampled_from(["1", "2", "0", "facts"])


@given(st.recursive(NOTES | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_no_answer_can_store_a_word_that_the_user_did_not_say(answer):
    with contextlib.suppress(ModelError):
        assert set(terms(" ".join(kept("I keep bees.", answer)))) <= {"user", "said", "keep", "bee"}
