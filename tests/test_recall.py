import subprocess
import sys
from datetime import date, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Memory
from backstory.work.recall.dates import spans

DIARY = {
    "garden": "I planted garlic and leeks along the fence of my allotment.",
    "oven": "The baker's oven in our village burns beech wood.",
    "tokyo": "来月、東京で友達に会います。",
    "cat": "我的猫喜欢晒太阳。",
    "lodz": "Mój dziadek pracował w Łodzi, w Café Größe.",
    "delhi": "मेरी बहन दिल्ली में रहती है।",
    "code": "I renamed parseHttpHeader to read_raw_header in our C++ server.",
    "ferry": "We missed the ferry to Visby and slept in the harbour.",
}


@pytest.fixture(params=["with vectors", "keywords only"])
def diary(archive, memory, request):
    if request.param == "keywords only":
        memory.home.configure({"embedder": "none"})
    for id, text in DIARY.items():
        archive(id, text)


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("baker's oven", "oven"),
        ("東京", "tokyo"),
        ("太阳", "cat"),
        ("猫", "cat"),
        ("lodzi", "lodz"),
        ("cafe\u0301 grosse", "lodz"),
        ("दिल्ली", "delhi"),
        ("parseHttpHeader", "code"),
        ("raw header", "code"),
        ("c++", "code"),
        ('"ferry" AND (Visby*) NOT -', "ferry"),
    ],
)
def test_any_script_accent_identifier_or_punctuation_is_found(memory, diary, query, id):
    assert memory.search(query)[0].id == f"chat:{id}#1"
    assert DIARY[id] in memory.recall(query).text


def test_an_excerpt_has_its_date_and_speaker_and_no_company(memory, diary):
    assert memory.recall("What did I plant on my allotment?").text == f"[2026-03-04]\nUser: {DIARY['garden']}"


@pytest.mark.parametrize("text", ["what is 17 times 3", "vlorptak", "thanks!", "", "?!", "How are glaciers formed?"])
def test_nothing_relevant_gives_nothing(memory, diary, text):
    assert (memory.recall(text).text, memory.search(text)) == ("", [])


def test_meaning_is_found_without_a_shared_word(archive, memory):
    archive("a", "My labrador chewed through the sofa again.")
    archive("b", "The tax office wants another form.")
    assert memory.recall("What furniture did my dog ruin?").excerpts[0].id == "chat:a#1"


def test_a_follow_up_is_searched_with_the_turns_before_it(memory, diary):
    earlier = ["Did we ever miss a ferry?", "I believe so."]
    assert memory.recall("and when was that?").text == ""
    assert "Visby" in memory.recall("and when was that?", earlier=earlier).text
    assert memory.recall("thanks, that helps", earlier=earlier).text == ""
    assert "Visby" not in memory.recall("And what did I plant on my allotment?", earlier=earlier).text


def test_of_conflicting_statements_the_newer_is_shown_last_with_its_date(archive, memory):
    for day in range(1, 13):
        archive(f"old{day}", f"My rent is 800 a month, as of week {day}.", created=f"2025-01-{day:02}T10:00:00")
    archive("new", "My rent is now 940 a month.", created="2026-02-01T10:00:00")
    assert memory.recall("How much is my rent?", budget=60).text.endswith(
        "[2026-02-01]\nUser: My rent is now 940 a month."
    )


def test_a_date_in_the_question_counts(archive, memory):
    for days, dish in [(1, "risotto"), (20, "goulash"), (45, "ramen"), (0, "tacos")]:
        archive(dish, f"I cooked {dish} for dinner.", created=(datetime.now() - timedelta(days)).isoformat())
    assert "risotto" in memory.recall("What did I cook yesterday?", budget=13).text
    assert "goulash" in memory.recall("What did I cook three weeks ago?", budget=13).text


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("last March", "2025-03-01", "2025-03-31"),
        ("in January", "2026-01-01", "2026-01-31"),
        ("on 8th May, 2023", "2023-05-08", "2023-05-08"),
        ("Dec 24", "2025-12-24", "2025-12-24"),
        ("last week", "2026-02-23", "2026-03-01"),
        ("last Friday", "2026-02-27", "2026-02-27"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("last summer", "2025-06-01", "2025-08-31"),
        ("in 2019", "2019-01-01", "2019-12-31"),
    ],
)
def test_dates_are_read_from_today(text, first, last):
    assert [tuple(map(str, span)) for span in spans(f"May I march {text} or 31 February?", date(2026, 3, 4))] == [
        (first, last)
    ]


def test_the_assistants_advice_is_found_and_marked_as_its_own(archive, memory):
    archive("c", "How do I keep slugs off my lettuce?", "Lay copper tape around the bed, and water in the morning.")
    assert "Assistant: Lay copper tape" in memory.recall("What did you recommend against slugs?").text


def test_a_long_message_gives_whole_sentences_and_its_end_is_found(archive, memory):
    sentences = [f"On day {number} of the voyage we mended the sails and counted our stores." for number in range(40)]
    archive("log", " ".join([*sentences, "At last we sighted Tristan da Cunha."]))
    archive("wall", "lorem " * 10_000 + "xylophone")
    text = memory.recall("When did we sight Tristan da Cunha?").excerpts[-1].text
    assert (text[:7], text[-17:]) == ("On day ", "Tristan da Cunha.")
    assert memory.search("xylophone")[0].id == "chat:wall#1"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.sampled_from(list(DIARY.values())), st.integers(0, 80))
def test_any_text_gets_an_answer_within_the_budget(memory, diary, text, budget):
    assert len(memory.recall(text, budget).text.encode()) <= budget * 4
    assert all(60 <= hit.score <= 100 for hit in memory.search(text))


def test_a_new_memory_is_searchable_at_once_in_another_process(memory, home):
    assert memory.search("Lyon") == []
    subprocess.run([sys.executable, "-m", "backstory", "remember", "User city: Lyon"], check=True, capture_output=True)
    assert len(memory.search("Lyon")) == 1
    with Memory(home) as other:
        other.undo()
    assert memory.search("Lyon") == []


@pytest.mark.parametrize("filler", [" ", "\n", "."])
def test_a_long_run_of_one_character_breaks_nothing(archive, memory, filler):
    archive("c", f"Look at this{filler * 200_000} xylophone")
    assert memory.search("xylophone")[0].id == "chat:c#1"


def test_a_fact_is_recalled_by_the_plainest_question(memory):
    memory.remember("I live in Lyon")
    assert "User city: Lyon" in memory.recall("where do I live").text


@pytest.mark.parametrize("when", ["in aprıl", "last ſummer", "ſix days ago", "last frıday", "in ٢٠٢٤"])
def test_a_letter_that_only_resembles_a_dates_is_no_fault(archive, memory, when):
    archive("c", "I moved to Izmir.")
    assert "Izmir" in memory.recall(f"Did I move to Izmir {when}?").text


FORKING = """
import os, signal, backstory
def ask():
    with backstory.Memory() as memory:
        return all("tango" in memory.recall(f"What can my parrot {verb}?").text for verb in ("whistle", "sing", "do"))
assert ask()
if not os.fork():
    signal.alarm(20)
    os._exit(not ask())
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork safe for other libraries")
def test_a_forked_process_can_recall(archive):
    archive("c", "My parrot can whistle a tango.")
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING], check=True)
