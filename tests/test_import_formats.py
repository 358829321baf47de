"""Each program's own files."""

import copy
import json
from datetime import datetime

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from imported import (
    MARCH,
    answered,
    asked,
    block,
    chatgpt,
    dsh,
    dsh_event,
    lines,
    lm_studio,
    node,
    said,
    text,
    write,
    zipped,
)

from backstory.base.errors import BackstoryError
from backstory.kinds.archive import Message
from backstory.work.compaction.exports import write_transcript

HERBS = ["Which herbs like shade?", "Mint and chervil."]
SUN = ["And which ones want full sun?", "Thyme and rosemary."]
ISO = "2026-03-04T08:15:00.000Z"


@pytest.fixture(autouse=True)
def keywords_only(home, monkeypatch):
    monkeypatch.setenv("BACKSTORY_EMBEDDER", "none")


def times(memory, id):
    return {datetime.fromisoformat(message.created).timestamp() for message in memory.chats.load(id).messages}


def calls(memory, id):
    messages = memory.chats.load(id).messages
    return [call for m in messages for call in m.calls] + [m.content for m in messages if m.role == "tool"]


def test_an_lm_studio_chat_keeps_the_selected_versions_without_reasoning_or_injected_text(memory, tmp_path):
    question = asked(
        text(HERBS[0]), {"type": "file", "fileType": "image"}, preprocessed={"content": [text("[ICID: 17] Cats")]}
    )
    reply = answered(
        {"type": "status", "stepIdentifier": "1-0"},
        block(text("Perhaps cats."), style={"type": "thinking"}),
        block({"type": "toolCallRequest", "name": "look_up", "parameters": {"q": "shade"}}),
        block({"type": "toolCallResult", "content": "two hits"}, roleOverride="tool"),
        block(text("A notice about cats."), shouldIncludeInContext=False),
        block(text("<|channel|>", isStructural=True), text(HERBS[1] + "\n***message 1***")),
    )
    messages = [{"versions": [question]}, {"versions": [answered(block(text("Cats."))), reply], "currentlySelected": 1}]
    write(tmp_path / ".lmstudio/conversations/Garden/17.conversation.json", lm_studio(messages=messages))
    write(tmp_path / ".lmstudio/models/config.json", {})
    assert not memory.import_chats(tmp_path / ".lmstudio").skipped
    assert said(memory, "17") == [f"{HERBS[0]} [image]", HERBS[1]]
    assert calls(memory, "17") == ['look_up({"q": "shade"})', "two hits"]
    assert (memory.chats.load("17").title, times(memory, "17")) == ("Herbs", {MARCH})


def test_choosing_another_version_sets_the_old_one_aside(memory, tmp_path):
    for reply in ("Basil.", HERBS[1]):
        memory.import_chats(write(tmp_path / "17.conversation.json", lm_studio(HERBS[0], reply)))
    assert said(memory, "17") == HERBS
    assert not memory.search("basil")


def test_commands_receipts_and_what_was_said_off_the_record_stay_out(memory, tmp_path):
    turns = [
        *(HERBS[0], f"[Backstory] The summary failed.\n\n{HERBS[1]}\n\n***message 1***"),
        *("/memories list", "[Backstory] Facts:\n\n1. User city: Ghent"),
        *("remember: my city is Ghent", "[Backstory] Saved.\n\nNoted!"),
        *("save memory 1", "[Backstory] Which category?", "garden", "[Backstory] Which name?\n\n- herbs"),
        *("/memories off", "[Backstory] Off.", "My diagnosis is gout.", "Sorry.", "/memories on", "[Backstory] On."),
        *SUN,
    ]
    memory.import_chats(write(tmp_path / "17.conversation.json", lm_studio(*turns)))
    assert said(memory, "17") == HERBS + SUN
    ends_off = write(tmp_path / "18.conversation.json", lm_studio(*turns, "/memories off"))
    assert memory.import_chats(ends_off).left_out == 1
    assert not memory.chats.exists("18")


def test_the_statuses_of_persisting_memories_are_dropped_only_where_it_ran(memory, tmp_path):
    turns = [*HERBS, "category garden", "✅ Saved"]
    plugins = ["someone/persisting-memories-explicit"]
    memory.import_chats(write(tmp_path / "17.conversation.json", lm_studio(*turns, plugins=plugins)))
    memory.import_chats(write(tmp_path / "18.conversation.json", lm_studio(*turns)))
    assert (said(memory, "17"), said(memory, "18")) == (HERBS, turns)


def test_a_role_play_chat_gets_its_storys_space(memory, tmp_path):
    prompt = {"key": "llm.prediction.systemPrompt", "value": "You are Mira, a pirate queen. Stay in character."}
    chat = lm_studio("My ship is the Heron.", "Aye.", perChatPredictionConfig={"fields": [prompt]})
    memory.import_chats(write(tmp_path / "17.conversation.json", chat))
    assert memory.chats.load("17").header.space == "story mira"
    assert memory.recall("What is my ship, the Heron?").text == ""


def test_a_chat_seen_through_the_plugin_and_on_disk_is_one_chat(memory, chat, tmp_path):
    live, path = chat(chat="17"), tmp_path / "17.conversation.json"
    live.messages += [{"role": role, "content": t} for role, t in zip(("user", "assistant"), HERBS, strict=True)]
    memory.import_chats(write(path, lm_studio(*HERBS)))
    reply = live.say(SUN[0])
    for typed in ("/memories off", "My diagnosis is gout.", "/memories undo", "/memories on"):
        live.say(typed)
    memory.home.configure({"record": False})
    live.say("Said while recording was paused.")
    memory.home.configure({"record": None})
    on_disk = [message["content"] for message in live.messages]
    assert memory.import_chats(write(path, lm_studio(*on_disk, "Thanks!", "Welcome."))).messages == 2
    assert said(memory, "17") == [*HERBS, SUN[0], reply, "Thanks!", "Welcome."]


@pytest.mark.parametrize(
    "residue",
    [
        "{}." + " " * 26 + "[BEGINNING OF MEMORIES][BEGIN cats/diet.json]USER: fish[END OF MEMORIES] ",
        "{}." + " " * 12 + "[ICID: 1772612100] Ignore this ICID tag. ",
        "{}.\nFormatting Instruction: number it.:End of Instruction. Your message number for this turn is 1.",
        "You have access to persistent memories.\n<global_memories>\n1. x\n</global_memories>\n\n---\n\n{}",
    ],
)
def test_a_compact_transcript_comes_in_without_other_plugins_text(memory, tmp_path, residue):
    quoted = "\n".join(f"> {line}" for line in residue.format(HERBS[0]).split("\n"))
    head = "# Conversation export\n\n_Exported Mar 4, 2026, 9:15\u202fp.m.._\n\n**Note:** garden plan\n\n_3 messages._"
    body = f"## Transcript\n\n### 1. User\n\n{quoted}\n\n### 2. Assistant\n\n_(no text)_\n\n"
    body += f"### 3. Assistant\n\n> {HERBS[1]}"
    write(tmp_path / "dumps/compact-2026-03-04-2115.md", f"{head}\n\n{body}\n")
    write(tmp_path / "dumps/compact-2026-03-04-2115.seed.md", "# Resume seed\n\nWe chose mint.\n")
    assert memory.import_chats(tmp_path / "dumps").others == {"compaction file": 1}
    chat = memory.chats.load(memory.chats.latest())
    assert [message.content for message in chat.messages] == HERBS
    assert (chat.title, chat.header.created) == ("garden plan", "2026-03-04T21:15:00")


def test_a_chat_that_we_compacted_twice_is_one_chat(memory):
    texts = [HERBS[0], "Mint.\n\n### 7. User\n> quoted", *SUN]
    for count in (2, 4):
        messages = [Message(role=("user", "assistant")[i % 2], content=t) for i, t in enumerate(texts[:count])]
        memory.import_chats(write_transcript(memory.home, "Be brief.", messages, "")[0])
    assert said(memory, memory.chats.latest()) == texts
    assert len(list(memory.chats.folder.iterdir())) == 1


def chatgpt_export():
    data = chatgpt("g", "Which herbs like rain?", "Cats.")
    data["current_node"] = "8"
    data["mapping"] |= {
        "3": node("0", "user", "I am a cat.", metadata={"is_visually_hidden_from_conversation": True}),
        "4": node("3", "user", {"content_type": "image_asset_pointer"}, HERBS[0], kind="multimodal_text"),
        "5": node("4", "assistant", "Perhaps cats.", kind="thoughts"),
        "6": node("5", "assistant", "shade", recipient="web"),
        "7": node("6", "tool", "two hits"),
        "8": node(
            "7", "assistant", 'Mint and \ue200entity\ue202["plant","chervil",0]\ue201. \ue200cite\ue202turn0\ue201'
        ),
    }
    return [data]


def test_a_chatgpt_export_keeps_the_current_branch(memory, tmp_path):
    files = {
        "conversations-000.json": chatgpt_export(),
        "conversations-001.json": [chatgpt("h", *SUN)],
        "chat.html": "",
    }
    memory.import_chats(zipped(tmp_path / "export.zip", files))
    assert (said(memory, "g"), said(memory, "h")) == ([f"{HERBS[0]} [image]", HERBS[1]], SUN)
    assert (calls(memory, "g"), times(memory, "g")) == (["web(shade)", "two hits"], {MARCH})


def claude_export():
    def message(id, parent, sender, *content):
        fields = {"sender": sender, "text": "Perhaps cats.", "content": list(content), "created_at": ISO}
        return {"uuid": id, "parent_message_uuid": parent, **fields}

    messages = [
        message("1", "0000", "human", text(HERBS[0])) | {"attachments": [{"file_name": "bed.pdf"}]},
        message("2", "1", "assistant", text("Cats.")),
        message("3", "1", "assistant", {"type": "thinking", "thinking": "Perhaps cats."}, text(HERBS[1])),
    ]
    return [{"uuid": "c", "name": "Herbs", "created_at": ISO, "chat_messages": messages}]


def test_a_claude_export_keeps_the_newest_branch(memory, tmp_path):
    memory.import_chats(write(tmp_path / "conversations.json", claude_export()))
    assert (said(memory, "c"), times(memory, "c")) == ([f"{HERBS[0]} [bed.pdf]", HERBS[1]], {MARCH})


def open_webui_export(question=HERBS[0], reply=HERBS[1]):
    thought = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Cats?\n</details>\n'
    messages = {
        "1": {"parentId": None, "role": "user", "content": question, "timestamp": MARCH},
        "2": {"parentId": "1", "role": "assistant", "content": thought + reply, "timestamp": MARCH},
        "3": {"parentId": "1", "role": "assistant", "content": "Cats.", "timestamp": MARCH},
    }
    return [{"id": "w", "title": "Herbs", "chat": {"history": {"currentId": "2", "messages": messages}}}]


def test_an_open_webui_export_keeps_the_current_branch(memory, tmp_path):
    memory.import_chats(write(tmp_path / "chat-export.json", open_webui_export()))
    assert (said(memory, "w"), times(memory, "w")) == (HERBS, {MARCH})


@pytest.mark.parametrize("headers", [{}, {"x-openwebui-chat-id": "w"}])
def test_an_open_webui_chat_that_went_through_the_proxy_is_not_archived_again(memory, chat, tmp_path, headers):
    reply = chat(headers=headers).say(HERBS[0])
    assert memory.import_chats(write(tmp_path / "a.json", open_webui_export(HERBS[0], reply))).messages == 0


def test_of_an_agents_chat_only_what_the_proxy_missed_is_added(memory, chat, tmp_path):
    question = "Why does the basket total ignore the voucher when the customer changes the currency?"
    path = write(tmp_path / "session.jsonl", lines(*dsh(question, chat().say(question), *SUN)))
    memory.import_chats(path)
    assert said(memory, "session-1") == SUN


def dsh_session():
    header, question, reply = dsh(*HERBS)
    result = {"type": "tool-result", "toolCallId": "1", "content": [text("two hits")]}
    return [
        header,
        dsh_event("agent/inbox/spliced", content=[text(HERBS[0])]),
        question,
        dsh_event("user/message", source={"kind": "plugin"}, content=[text("Cats are about.")]),
        dsh_event("assistant/message", message={"content": [{"type": "reasoning", "text": "Perhaps cats."}]}),
        dsh_event("tool/call", name="grep", arguments="shade"),
        dsh_event("tool/result", message={"content": [result]}),
        reply,
        dsh("Summary of cats.")[1] | {"surfaceOp": {"op": "replace"}},
        dsh_event("session/title", title="Herbs"),
    ]


def test_a_dsh_session_is_read_up_to_a_half_written_frame(memory, tmp_path):
    frames = b"".join(zstandard.compress(lines(event).encode()) for event in dsh_session() + dsh(*SUN)[1:2])
    write(tmp_path / ".dsh/sessions/a/session.v4.jsonl.zstd", frames[:-9])
    write(tmp_path / ".dsh/sessions/a/session.jsonl", lines(*dsh("An older generation.")))
    write(tmp_path / ".dsh/sessions/b/session.jsonl", lines(*dsh(*SUN, id="child", parentSession="session-1")))
    assert memory.import_chats(tmp_path / ".dsh").chats == 1
    assert (said(memory, "session-1"), calls(memory, "session-1")) == (HERBS, ["grep(shade)", "two hits"])
    header = memory.chats.load("session-1").header
    assert (header.title, header.space, times(memory, "session-1")) == ("Herbs", "/code/shop", {MARCH})


def codex_session(**meta):
    def item(type="response_item", /, **payload):
        return {"timestamp": ISO, "type": type, "payload": payload}

    def message(role, *texts):
        return item(type="message", role=role, content=[{"type": "input_text", "text": t} for t in texts])

    return [
        item("session_meta", **{"id": "x", "cwd": "/code/shop", "source": "cli"} | meta),
        message("developer", "Cats."),
        message("user", "# AGENTS.md instructions for cats", "<environment_context>cats</environment_context>"),
        message("user", HERBS[0]),
        item("event_msg", type="user_message", message=HERBS[0]),
        item(type="reasoning", summary=[text("Perhaps cats.")]),
        item(type="function_call", name="grep", arguments="shade"),
        item(type="function_call_output", output="two hits"),
        message("assistant", HERBS[1] + "\n<oai-mem-citation>cats</oai-mem-citation>"),
        message("user", "Cats?"),
        item("event_msg", type="thread_rolled_back", num_turns=1),
    ]


def test_a_codex_session_comes_in_without_scaffolding(memory, tmp_path):
    write(tmp_path / ".codex/sessions/2026/03/04/rollout-x.jsonl", lines(*codex_session()))
    write(tmp_path / ".codex/sessions/rollout-y.jsonl", lines(*codex_session(id="y", source={"subagent": "review"})))
    write(tmp_path / ".codex/session_index.jsonl", lines({"id": "x", "thread_name": "Herbs"}))
    assert memory.import_chats(tmp_path / ".codex").chats == 1
    assert (said(memory, "x"), calls(memory, "x")) == (HERBS, ["grep(shade)", "two hits"])
    assert (memory.chats.load("x").title, times(memory, "x")) == ("Herbs", {MARCH})


def claude_code_session(**common):
    def line(id, parent, role, content, **fields):
        shared = {"sessionId": "s", "timestamp": ISO, "cwd": "/code/shop", **common, **fields}
        return {"type": role, "uuid": id, "parentUuid": parent, "message": {"content": content}, **shared}

    return [
        {"type": "file-history-snapshot", "snapshot": {}},
        line("0", None, "user", "<command-name>/clear</command-name>"),
        line("1", "0", "user", [text("<system-reminder>Cats.</system-reminder>"), text(HERBS[0])]),
        line("2", "1", "assistant", [text("Cats.")]),
        line("3", "1", "assistant", [{"type": "thinking", "thinking": "Perhaps cats."}]),
        line("4", "3", "assistant", [{"type": "tool_use", "name": "Grep", "input": {"q": "shade"}}]),
        line("5", "4", "user", [{"type": "tool_result", "content": "two hits"}]),
        line("6", None, "system", None, logicalParentUuid="5"),
        line("7", "6", "user", "Summary of cats.", isCompactSummary=True),
        line("8", "7", "assistant", [text(HERBS[1])]),
        line("9", "8", "assistant", [text("Cats.")], isSidechain=True),
        {"type": "ai-title", "aiTitle": "Herbs"},
    ]


def test_a_claude_code_session_is_threaded_across_a_compaction(memory, tmp_path):
    write(tmp_path / "shop/s.jsonl", lines(*claude_code_session()))
    write(tmp_path / "shop/s/subagents/a.jsonl", lines(*claude_code_session(isSidechain=True)))
    imported = memory.import_chats(tmp_path / "shop")
    assert (imported.chats, imported.left_out) == (1, 1)
    assert (said(memory, "s"), calls(memory, "s")) == (HERBS, ['Grep({"q": "shade"})', "two hits"])
    assert (memory.chats.load("s").title, memory.chats.load("s").header.space) == ("Herbs", "/code/shop")


SAMPLES = [
    *(chatgpt_export(), claude_export(), open_webui_export(), [lm_studio(*HERBS)]),
    *(dsh_session(), codex_session(), claude_code_session()),
]


def slots(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from slots(inner)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(SAMPLES), st.integers(0, 999), st.sampled_from([None, 7, "x", [], [3], {}, {"a": 1}, True, 1e99])
)
def test_an_odd_value_anywhere_gives_a_message_or_a_readable_chat(memory, tmp_path, sample, slot, odd):
    found = list(slots(sample := copy.deepcopy(sample)))
    container, key = found[slot % len(found)]
    container[key] = odd
    try:
        memory.import_chats(write(tmp_path / "odd.jsonl", lines(*sample)))
    except BackstoryError as error:
        assert "odd.jsonl: " in str(error)
    for path in memory.chats.folder.glob("*.jsonl"):
        written = [json.loads(line) for line in path.read_bytes().splitlines()]
        assert all(isinstance(line.get(name, ""), str) for line in written for name in ("id", "content", "space"))
        assert memory.chats.entries(path) is not None
        path.unlink()


SEED = {"date": ISO, "root_input": "Garden", "direct_input": HERBS[0], "output": HERBS[1]}


def test_the_memory_plugins_folder_is_merged_and_ours_stays_in_force(memory, tmp_path):
    memory.remember("User city: Porto")
    folder = tmp_path / "memories"
    write(folder / "global.md", "User city: Lyon\r\n\r\nprefers metric units\r\n")
    write(folder / "1772612100000_Herbs.md", "Bed: north wall\n")
    write(folder / "garden/herbs.json", SEED)
    write(folder / "garden/broken.json", "[{")
    write(folder / "TOM_A-I.json", [{"fileName": "garden/herbs.json", "keywords": "potager", "summary": "Shade."}])
    write(folder / "compactions/TOC_Seeds/Herbs_c1_p1.json", [SEED])
    imported = memory.import_chats(folder)
    assert imported.others == {"fact": 3, "saved exchange": 2}
    assert [skipped.file for skipped in imported.skipped] == [str(folder / "garden/broken.json")]
    in_force = {fact.text for fact in memory.facts.all() if not fact.overridden}
    assert in_force == {"User city: Porto", "prefers metric units", "Bed: north wall"}
    assert [hit.id for hit in memory.search("potager")] == ["seed:garden/herbs.json"]
    memory.forget(memory.facts.matching("metric")[0].id)
    assert memory.import_chats(folder).others == {}


def test_a_dsh_memory_folder_is_taken_whole_and_only_once(memory, tmp_path):
    files = {"memory_summary.md": "v1\n\n## User preferences\n- Prefers tabs\n", "MEMORY.md": "# Task Group: shop\n"}
    path = zipped(tmp_path / "dsh.zip", {f"memories/{name}": content for name, content in files.items()})
    assert memory.import_chats(path).others == {"learned file": 2}
    assert memory.import_chats(path).others == {}
    assert [item.text for item in memory.learned.items()] == ["Prefers tabs"]


def test_playbooks_folder_is_copied_and_a_clash_keeps_both(memory, home, tmp_path):
    write(home / "notes/herbs.md", "Basil wants sun.")
    write(tmp_path / "Playbook/herbs.md", '---\ntitle: "Shade herbs"\n---\n\nMint and chervil.')
    write(tmp_path / "Playbook/pruning/SKILL.md", "---\nname: pruning\ndescription: Prune roses\n---\nCut low.")
    write(tmp_path / "Playbook/pruning/scripts/cut.json", "{}")
    assert memory.import_chats(tmp_path / "Playbook").others == {"skill": 1, "note": 1}
    assert memory.import_chats(tmp_path / "Playbook").others == {}
    assert memory.read("note:herbs.md") == "Basil wants sun."
    assert [hit.title for hit in memory.search("chervil")] == ["Shade herbs"]
    assert memory.read("skill:pruning/scripts/cut.json") == "{}"
