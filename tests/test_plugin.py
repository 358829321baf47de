"""The plugin as setup installs it, on LM Studio's real SDK, between a fake app and the real proxy."""

import base64
import json
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from fake_lm_studio import Chat, Host, conversation, install_app, move_in, text, write
from scripted import HANG, delta, eventually, sse
from servers import free_port

from backstory.doors.setup.lm_studio import PLUGIN

pytestmark = pytest.mark.node
SEED = [{"date": "2026-03-04T08:15:00.000Z", "root_input": "Cats", "direct_input": "Food?", "output": "Boiled hake."}]


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = shutil.copytree(PLUGIN, tmp_path_factory.mktemp("npm") / "plugin")
    tools = ["typescript@5.9", "@types/node@22", "esbuild@0.28"]
    subprocess.run([shutil.which("npm"), "install", "--ignore-scripts", "--no-audit", *tools], cwd=folder, check=True)
    return folder


@pytest.fixture
def app(packages, tmp_path, monkeypatch, model):
    return install_app(move_in(tmp_path / "user", monkeypatch) / ".lmstudio", model.server_port)


@pytest.fixture
def launch(app, packages, cli, home):
    hosts = []

    def run(port, *flags, format="cjs", config=""):
        write(home / "config.toml", f"port = {port}\n{config}")
        cli(*flags, "setup", input="y\nn\n")
        hosts.append(Host(app, packages, format))
        return hosts[-1]

    yield run
    for host in hosts:
        host.close()
    cli("stop")


@pytest.fixture
def host(launch, url, home):
    write(home / "memories" / "cats" / "diet.json", SEED)
    return launch(urlsplit(url).port)


def call(index, name=None, arguments="", id=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def test_the_plugin_passes_the_type_checker(packages):
    subprocess.run(["node", "node_modules/typescript/bin/tsc"], cwd=packages, check=True)


def test_a_command_is_answered_without_the_model(host, model):
    assert "/memories" in Chat(host).say("/memories help")
    assert model.requests == []


def test_a_fact_from_one_chat_reaches_the_next_and_stays_out_of_its_history(host, model):
    assert "Łódź" in Chat(host, "1").say("remember global: User city: Łódź")
    second = Chat(host, "2")
    second.say("Where do I live?")
    assert "Łódź" in model.added
    assert "Łódź" not in json.dumps(second.history, ensure_ascii=False)


def test_a_seed_is_injected_for_as_long_as_it_is_in_the_list(host, model):
    assert host.fields["available"]["defaultValue"] == ["cats/diet.json"]
    chat = Chat(host, seeds=["cats/diet.json", ""])
    chat.say("Hello")
    assert "Boiled hake." in model.added
    chat.settings = {"seeds": [], "available": []}
    chat.say("And now?")
    assert "hake" not in model.prompt
    assert "cats/diet.json" in chat.say("/memories list")


def test_a_reply_streams_and_stop_ends_the_models_work(host, model, memory):
    model.replies = [[*sse(delta(content="Once upon")), HANG]]
    chat = Chat(host)
    chat.begin("Tell me a story")
    assert host.receive()["content"] == "Once upon"
    chat.stop()
    assert host.receive()["type"] == "aborted"
    assert model.hung_up.wait(20)
    eventually(lambda: memory.chats.exists(chat.id))


def test_stop_works_while_the_model_is_still_reading(host, model):
    model.replies = [HANG]
    chat = Chat(host)
    chat.begin("Tell me a story")
    assert model.hanging.wait(20)
    chat.stop()
    assert host.receive()["type"] == "aborted"
    assert model.hung_up.wait(20)


def test_reasoning_is_shown_as_such_and_never_sent_back(host, model):
    chat = Chat(host)
    for thinking in (
        [delta(reasoning_content="Hmm.")],
        [delta(reasoning="Hmm.")],
        [delta(content="<think>"), delta(content="Hmm.</think>")],
    ):
        model.replies = [sse(*thinking, delta(content="Use "), delta(content="<think>"), delta("stop"), "[DONE]")]
        assert chat.say("Which tag?") == "Use <think>"
        assert chat.fragments("reasoning") == ["Hmm."]
    marked = "Hmm.__LM_STUDIO_INTERNAL_LSEP_SYNTHETIC_REASONING_END_f4e9a8d2__From another model"
    chat.history += [{"role": "user", "content": [text("Hi")]}, {"role": "assistant", "content": [text(marked)]}]
    chat.say("Thanks")
    replies = [message["content"] for message in model.messages if message["role"] == "assistant"]
    assert replies == [*["Use <think>"] * 3, "From another model"]


def test_a_tool_call_knows_its_chat(host, model):
    arguments = json.dumps({"content": "Codeword: zebra\nfinch", "scope": "chat"})
    cut = arguments.index("\\") + 1
    pieces = [call(0, "remember", id="a"), call(0, None, arguments[:cut]), call(0, None, arguments[cut:])]
    model.replies = [sse(*pieces, delta("tool_calls"), "[DONE]"), "Noted."]
    chat = Chat(host, "1")
    assert chat.say("Keep the codeword for this chat") == "Noted."
    assert "remember" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    *_, asked, answered = model.messages
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == json.loads(arguments)
    assert (answered["role"], answered["tool_call_id"]) == ("tool", "a")
    assert "zebra" in chat.say("/memories list")
    assert "zebra" not in Chat(host, "2").say("/memories list")


def test_interleaved_calls_arrive_one_by_one_and_a_broken_one_fails_alone(host, model):
    pieces = [call(0, "recall", '{"query":', "a"), call(1, "recall", '{"query": "b"}', "b"), call(0, None, '"a"}')]
    model.replies = [sse(*pieces, call(2, "read", '{"file', "c"), delta("length"), "[DONE]")]
    Chat(host).begin("Look it up")
    events = host.until("complete")
    steps = [event["type"].removeprefix("toolCallGeneration") for event in events if "Fragment" not in event["type"]]
    assert steps == [*["Started", "NameReceived", "Ended"] * 2, "Started", "NameReceived", "Failed", "complete"]
    ended = [event["toolCallRequest"]["arguments"] for event in events if "toolCallRequest" in event]
    assert ended == [{"query": "a"}, {"query": "b"}]


def test_settings_that_are_left_alone_are_not_sent(host, model):
    Chat(host, tools=False).say("Hello")
    assert model.requests == [{"model": "m", "messages": [{"role": "user", "content": "Hello"}], "stream": True}]


def test_settings_reach_the_model_and_the_proxy(host, model, memory, cli):
    cli("remember", "User city: Lyon")
    typed = {"temperature": "0", "top_p": " 0,9", "top_k": "40", "min_p": ".05", "repeat_penalty": "1.1"}
    typed |= {"max_tokens": "200", "stop": ["\n\n", ""], "model": "qwen"}
    chat = Chat(host, **typed, space="東京", auto_inject="Off", number_replies="On", summary_prompt="Be\nbrief, 100%")
    assert chat.say("Where do I live?").endswith("***message 1***")
    expected = [0, 0.9, 40, 0.05, 1.1, 200, ["\n\n"], "qwen"]
    assert [model.requests[-1][name] for name in typed] == expected
    assert "Lyon" not in model.prompt
    assert memory.chats.load(chat.id).header.space == "東京"
    assert Chat(host, max_tokens="1,000").say("Hi") == (
        'Error: Maximum Tokens must be empty or a number such as 40, not "1,000".'
    )


def test_images_are_passed_on_and_other_files_are_named(host, model, app):
    write(app / "user-files" / "1.jpg", "pixels")
    files = [("cat.JPG", "1.jpg", "image"), ("a.png", "base64:QUJD", "image"), ("gone.png", "2.png", "image")]
    files += [("plan.pdf", "3.pdf", "application/pdf")]
    parts = [{"type": "file", "name": n, "identifier": id, "fileType": t, "sizeBytes": 6} for n, id, t in files]
    Chat(host).say("What is this?", *parts)
    assert model.messages[-1]["content"] == [
        text("What is this?"),
        {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(b'pixels').decode()}"}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}},
        text("[gone.png]"),
        text("[plan.pdf]"),
    ]


def test_the_chat_is_named_from_its_file_and_is_one_chat_with_it(host, memory, app, cli):
    chat = Chat(host)
    file = write(app / "conversations" / "Garden" / f"{chat.id}.conversation.json", '{"name": "Half writ')
    assert chat.say("Which herbs like shade?") == "Reply 1."
    write(file, conversation("Kräuter 🌿", "Which herbs like shade?", "Reply 1."))
    before = file.read_bytes()
    chat.say("And in pots?")
    assert memory.chats.load(chat.id).title == "Kräuter 🌿"
    assert file.read_bytes() == before
    chat.settings = {"number_replies": "On"}
    for said in ("remember global: User city: Lyon", "/memories list", "And indoors?"):
        chat.say(said)
    write(file, conversation("Kräuter 🌿", *(message["content"][0]["text"] for message in chat.history)))
    assert memory.import_chats(app / "conversations").messages == 0


def test_a_title_request_is_answered_but_not_stored(host, model, memory):
    chat = Chat(host, number_replies="On")
    chat.say("Which herbs like shade?")
    assert chat.say("Based on the conversation above, come up with a 2-5 word title for it.") == "Reply 2."
    assert model.requests[-1]["model"] == "m"
    assert [message.content for message in memory.chats.load(chat.id).messages] == [
        "Which herbs like shade?",
        "Reply 1.",
    ]


def test_a_chat_without_a_working_directory_still_works(host):
    assert Chat(host, None).say("Hello") == "Reply 1."


def test_the_model_servers_errors_are_shown_in_the_chat(host, model):
    model.replies = [(400, {"error": "Too long"}), sse(delta(content="A"), {"error": {"message": "Crashed"}})]
    assert [Chat(host, id).say("Hello") for id in "12"] == ["Error: Too long", "Error: Crashed"]
    model.stop()
    for settings in ({}, {"model": "m"}):
        assert "Start LM Studio's server (Developer tab" in Chat(host, "3", **settings).say("Hello")


def test_backstory_is_started_whenever_it_is_not_running_and_its_token_is_found(launch, cli, home):
    chat = Chat(launch(free_port(), "--profile", "ana", format="esm", config='token = "Łódź"'))
    assert chat.say("Hello") == "Reply 1."
    assert cli("stop") == "Stopped.\n"
    assert chat.say("Still there?") == "Reply 2."
    assert [path.parent for path in home.rglob(f"{chat.id}.jsonl")] == [home / "profiles" / "ana" / "chats"]


def test_a_chat_is_not_sent_to_another_program_that_has_the_port(launch, model):
    answer = Chat(launch(model.server_port)).say("Hello")
    assert answer.startswith("Error: Backstory could not be started.")
    assert f"Cannot listen on 127.0.0.1:{model.server_port}" in answer
    assert model.requests == []
