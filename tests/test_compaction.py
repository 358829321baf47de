import re

import pytest
from scripted import delta, eventually, sse

FILLER = "The weather was mild and nothing much happened along the way. "


def is_summary(body):
    return "<conversation>" in str(body["messages"][-1]["content"])


def summaries(model):
    return [body["messages"][-1]["content"] for body in model.requests if is_summary(body)]


def size(body):
    return sum(len(str(message.get("content"))) // 4 + 4 for message in body["messages"]) + body.get("max_tokens", 0)


@pytest.fixture(autouse=True)
def summarizing(model):
    model.respond = lambda body: f"Gist {len(summaries(model))}." if is_summary(body) else "Noted."


@pytest.fixture(params=[{}, {"chat": "1"}], ids=["no header", "header"])
def talk(chat, request):
    talk = chat(system="Be brief.", **request.param)
    for text in ("My parrot Kiwi can whistle a tango.", "Second.", "Third.", "Fourth."):
        talk.say(text)
    return talk


def files(home):
    return {path.name: path.read_text(encoding="utf-8") for path in sorted((home / "compactions").glob("*"))}


def asks(model):
    return [message["content"].rpartition("\n")[2] for message in model.messages if message["role"] == "user"]


def test_compact_writes_both_files_and_replies_with_them(chat, model, home):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
    model.replies, talk = [{"tool_calls": [call]}, "<think>hm</think>A fern.\n\nYes."], chat(system="Be brief.")
    talk.say([{"type": "text", "text": "What is it?"}, {"type": "file", "file": {"filename": "leaf.pdf"}}])
    talk.messages.append({"role": "tool", "tool_call_id": "1", "content": "green"})
    talk.go_on()
    talk.say("/memories list")
    reply = talk.say("/compact garden plan")
    (name, transcript), (seed_name, seed) = files(home).items()
    assert re.fullmatch(r"compact-\d{4}-\d\d-\d\d-\d{4}\.md", name)
    assert all(part in reply for part in (name, seed_name, "Gist 1."))
    assert seed == "# Resume seed\n\nGist 1.\n"
    assert transcript.split("\n\n")[2:] == [
        *("**Note:** garden plan", "_4 messages._", "## System prompt", "> Be brief.", "## Transcript"),
        *("### 1. User", "> What is it? [leaf.pdf]", "### 2. Assistant", '> Tool call: look({"at": 1})'),
        *("### 3. Tool", "> green", "### 4. Assistant", "> A fern.\n>\n> Yes.\n"),
    ]
    assert "garden plan" in summaries(model)[0]


@pytest.mark.parametrize("text", ["/compacting", "please /compact", "see\n/compact"])
def test_the_trigger_starts_the_message(chat, text):
    assert chat().say(text) == "Noted."


def test_the_summary_takes_the_place_of_old_turns_until_undo(talk, model):
    talk.say("/compact")
    talk.say("Fifth.")
    assert asks(model) == ["Third.", "Fourth.", "Fifth."]
    assert re.fullmatch(r"Be brief.\n\n<memory>\nSummary.*\nGist 1.\n</memory>", model.messages[0]["content"])
    talk.say("What can my parrot whistle?")
    assert "User: My parrot Kiwi can whistle a tango." in model.added
    talk.say("/memories undo")
    talk.say("Sixth.")
    assert (len(asks(model)), "Gist" in model.prompt) == (7, False)


@pytest.mark.parametrize("position", [1, 3])
def test_an_edit_inside_the_compacted_part_ends_the_summary(talk, model, position):
    talk.say("/compact")
    talk.messages[position]["content"] = "Changed."
    talk.say("Fifth.")
    assert ("Changed." in asks(model), "Gist" in model.prompt) == (True, False)


def test_the_summary_outlasts_a_sliding_window(talk, model):
    talk.say("/compact")
    for text in ("Fifth.", "Sixth.", "Seventh."):
        del talk.messages[1:-4]
        talk.say(text)
        assert "Gist 1." in model.prompt


def test_a_later_compaction_summarises_only_what_is_new_and_overwrites_nothing(talk, model, home):
    talk.say("/compact")
    talk.say("Fifth.")
    talk.say("/compact")
    assert [word in summaries(model)[1] for word in ("Fifth.", "parrot")] == [True, False]
    assert "# Resume seed\n\nGist 1.\n\nLater: Gist 2.\n" in files(home).values()
    assert len(files(home)) == 4


@pytest.mark.parametrize(
    "answer",
    ["", "<think>let me see", {"reasoning_content": "hm"}, {"content": "The us", "finish_reason": "length"}, (500, {})],
    ids=str,
)
def test_a_failed_summary_keeps_the_transcript_and_the_good_summary(talk, model, home, answer):
    talk.say("/compact")
    talk.say("Fifth.")
    model.respond = lambda body: answer if is_summary(body) else "Noted."
    assert "No summary was made" in talk.say("/compact")
    assert [name.endswith(".seed.md") for name in files(home)].count(False) == 2
    talk.say("Sixth.")
    assert ("Gist 1." in model.prompt, "Fifth." in model.prompt) == (True, True)


def test_resume_starts_a_new_chat_from_the_latest_or_a_named_summary(talk, chat, model):
    talk.say("/compact parrots")
    talk.say("Fifth.")
    talk.say("/compact")
    for command, gist in [("/resume", "Gist 2."), ("/resume parrots", "Gist 1.")]:
        new = chat()
        new.say(command)
        new.say("Where were we?")
        assert gist in model.messages[0]["content"]
    assert "No summary is called" in chat().say("/resume nothing")


def test_a_forgotten_fact_leaves_the_summary(talk, chat, model, memory):
    memory.remember("User city: Ghent")
    model.replies = ["The user lives in Ghent. They keep a parrot."]
    talk.say("/compact")
    talk.say("forget: city")
    talk.say("Fifth.")
    assert ("Ghent" in model.prompt, "keep a parrot" in model.prompt) == (False, True)
    assert "Ghent" not in chat().say("/resume")
    assert "Ghent" not in talk.say("/compact")


def test_settings_shape_a_compaction(talk, model, memory, home):
    memory.home.configure({"compact_trigger": "!c", "compact_dir": "out", "timezone": "Mars/Olympus"})
    talk.say("/memories prompt Retell it as a ballad.")
    assert "“Mars/Olympus” is unknown" in talk.say("!c")
    assert "Retell it as a ballad." in summaries(model)[0]
    memory.home.configure({"summarize": False})
    talk.say("!c")
    assert (len(summaries(model)), len(list((home / "out").iterdir()))) == (1, 3)


def test_long_work_fits_the_context_and_streams_its_progress(chat, model, memory):
    model.load(2048)
    memory.home.configure({"auto_compact": False})
    model.respond = lambda body: "".join(f"Point {n} holds. " for n in range(50)) if is_summary(body) else "Noted."
    talk = chat(stream=True)
    for number in range(12):
        talk.say(f"Day {number}. {FILLER * 60}")
    reply = talk.say("/compact")
    assert ("Summarising part 2 of" in reply, "Merging part" in reply) == (True, True)
    assert max(size(body) for body in model.requests if is_summary(body)) <= 2048
    assert all(f"Day {number}." in str(summaries(model)) for number in range(12))


@pytest.mark.parametrize("summary", ["Gist.", ""], ids=["good summaries", "useless summaries"])
def test_a_long_chat_never_overflows_and_loses_nothing(chat, model, summary):
    model.load(2048)
    model.respond = lambda body: summary if is_summary(body) else FILLER * 6
    talk = chat(system="Be brief.")
    talk.say("Hello there.")
    talk.say("My parrot Kiwi can whistle a tango.")
    for number in range(30):
        talk.say(f"Day {number}. {FILLER * 3}")
    assert "My parrot Kiwi can whistle a tango." not in asks(model)
    talk.say("What can my parrot whistle?")
    assert max(map(size, model.requests)) <= 2048
    assert [model.messages[0]["content"][:9], asks(model)[0], asks(model)[-2][:7]] == [
        "Be brief.",
        "Hello there.",
        "Day 29.",
    ]
    assert "Kiwi can whistle a tango" in model.added
    assert len(summaries(model)) < 20


def test_the_summary_is_prepared_while_the_user_is_idle(chat, model, memory):
    model.load(2048)
    talk = chat(chat="1")
    for number in range(5):
        talk.say(f"Day {number}. {FILLER * 12}")
    eventually(lambda: memory.ledger.memo("1", "compaction", dict))
    assert len(summaries(model)) == 1
    talk.say(f"Day 5. {FILLER * 14}")
    assert (len(summaries(model)), "Gist 1." in model.prompt) == (1, True)


def test_a_long_tool_loop_keeps_each_call_with_its_result(chat, model):
    model.load(2048)
    talk = chat()
    talk.messages = [{"role": "user", "content": "Read them all."}]
    for number in range(20):
        call = {"id": str(number), "type": "function", "function": {"name": "read", "arguments": "{}"}}
        talk.messages += [{"role": "assistant", "tool_calls": [call], "content": None}]
        talk.messages += [{"role": "tool", "tool_call_id": str(number), "content": FILLER * 10}]
    talk.go_on()
    assert size(model.requests[-1]) <= 2048
    assert model.messages == [talk.messages[0], *talk.messages[-len(model.messages) : -1]]
    assert model.messages[1]["role"] == "assistant"


def test_a_message_that_alone_overflows_is_not_cut_and_the_user_is_told(chat, model):
    model.load(2048)
    assert "alone take about" in chat().say(FILLER * 200)
    assert model.messages[0]["content"] == FILLER * 200
    model.replies = [(400, {"error": {"type": "exceed_context_size_error"}})]
    response = chat().post(messages=model.messages)
    assert (response.status_code, "alone take about" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("refusal", "stream"),
    [
        ((400, {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 2500, "n_ctx": 2048}}), True),
        ((400, {"error": "Trying to keep the first 2500 tokens when context the overflows."}), False),
        ((400, {"error": "The number of tokens to keep is too large (n_keep: 2500 >= n_ctx: 2048)"}), False),
        ((200, {"error": {"message": "Context size has been exceeded."}}), False),
        (sse({"error": {"message": "Context size has been exceeded."}}), True),
        (sse(delta(role="assistant"), delta("stop"), "[DONE]"), True),
        ("", False),
    ],
)
def test_an_overflow_of_any_shape_is_retried_once_with_less(chat, model, refusal, stream):
    talk = chat(stream=stream)
    for number in range(10):
        talk.say(f"Day {number}. {FILLER * 15}")
    model.replies = [refusal]
    assert talk.say("And today?").endswith("Noted.")
    refused, retried = [body for body in model.requests if not is_summary(body)][-2:]
    assert size(retried) < 0.7 * size(refused)


def test_with_compaction_off_the_chat_and_its_error_pass_untouched(chat, model, memory):
    memory.home.configure({"auto_compact": False})
    talk = chat()
    for number in range(3):
        talk.say(f"Day {number}. {FILLER * 150}")
    assert (len(model.messages), summaries(model)) == (5, [])
    model.replies = [(400, {"error": "n_ctx"})]
    assert talk.post(messages=[*talk.messages, {"role": "user", "content": "More"}]).json() == {"error": "n_ctx"}


def test_the_command_line_compacts_an_archived_chat_in_place(talk, cli, model, home):
    assert "Gist 1." in cli("compact", "--upstream", model.url)
    assert len(files(home)) == 2
    talk.say("Fifth.")
    assert asks(model) == ["Third.", "Fourth.", "Fifth."]


def test_one_odd_refusal_does_not_shorten_a_chat_for_good(chat, model):
    talk = chat()
    talk.say("First.")
    model.replies = [(400, {"error": "max_tokens is too large: the maximum context length is 8192"})]
    assert talk.post(messages=[*talk.messages, {"role": "user", "content": "Second."}]).status_code == 400
    talk.say("Second.")
    assert asks(model) == ["First.", "Second."]


def test_a_huge_tool_result_is_cut_and_not_blamed_on_the_user(chat, model):
    model.load(2048)
    talk, call = chat(), {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    talk.messages = [{"role": "user", "content": "Read the log."}, {"role": "assistant", "tool_calls": [call]}]
    talk.messages.append({"role": "tool", "tool_call_id": "1", "content": FILLER * 400})
    assert talk.go_on() == "Noted."
    assert (size(model.requests[-1]) <= 2048, model.prompt[-25:]) == (True, " cut to fit the context.]")


def test_a_bare_resume_offers_nothing_that_is_off_the_record_or_in_another_space(talk, chat):
    talk.say("/compact")
    assert "No chat of this space" in chat(space="story").say("/resume")
    talk.say("/memories off")
    assert "No chat of this space" in chat().say("/resume")
