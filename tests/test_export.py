import json
import re
import shutil
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from imported import lines, plain, said, write

from backstory import Memory
from backstory.base.entry import mark
from backstory.kinds import findings
from backstory.kinds.kind import Place
from backstory.work.turn.choices import Choices, save_choices

HERBS = ["Which herbs like shade?", "Mint and chervil."]
SEED = {"date": "2026-03-04T08:15:00.000Z", "root_input": "Garden", "direct_input": HERBS[0], "output": HERBS[1]}


@pytest.fixture(autouse=True)
def keywords_only(home, monkeypatch):
    monkeypatch.setenv("BACKSTORY_EMBEDDER", "none")


@pytest.fixture
def other(tmp_path):
    with Memory(tmp_path / "other") as other:
        yield other


@pytest.fixture
def full(memory, archive, tmp_path):
    """A store with something of every kind, partly in folders outside its home."""
    folders = {"memories_dir": str(tmp_path / "lm"), "note_dirs": [str(tmp_path / "own"), str(tmp_path / "vault")]}
    secrets = {"token": "t0ps3cret", "upstream_key": "t0ps3cret", "extract_url": "http://me:t0ps3cret@localhost/v1"}
    memory.home.configure({"recall_tokens": 321, **folders, **secrets})
    archive("herbs", *HERBS)
    archive("gone", "My diagnosis is gout.")
    archive("off", "The t0ps3cret plan.")
    archive("bees", "I keep bees.")
    for chat, quote in (("bees", "I keep bees."), ("off", "The t0ps3cret plan.")):
        dates = {"date": findings.now(), "learned": findings.now()}
        memory.learned.add(
            [findings.Finding(text=quote, kind="fact", quote=quote, chat=chat, said=mark(quote), **dates)]
        )
    memory.forget("chat:gone")
    with memory.home.change(None) as change:
        save_choices(memory.home, "off", Choices(off=True), change)
    memory.remember("User city: Ghent")
    memory.remember("Bed: north wall", "chat", Place("herbs"))
    memory.remember("AI name: Mira", place=Place(space="story mira"))
    memory.profile("Bo").remember("User city: Oslo")
    write(tmp_path / "lm/garden/herbs.json", [SEED])
    write(tmp_path / "own/soup.md", "Leek soup.", age=10**7)
    write(tmp_path / "own/pruning/SKILL.md", "---\nname: pruning\ndescription: Prune roses\n---\nCut low.")
    write(tmp_path / "own/pruning/cut.py", "print()")
    write(tmp_path / "vault/diary.md", "A t0ps3cret diary.")
    write(memory.home.root / "compactions/compact-2026-03-04-0815.seed.md", "# Resume seed\n\nMint.")
    memory.inject("herbs", "garden/herbs")
    return memory


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): re.sub(rb"Revision \d+", b"", path.read_bytes()) for path in paths}


@pytest.mark.parametrize("name", ["backup.zip", "backup"])
def test_a_whole_store_comes_back_as_it_was(full, other, tmp_path, name):
    full.export(tmp_path / name)
    assert not other.import_chats(tmp_path / name).skipped
    full.export(tmp_path / "before")
    other.export(tmp_path / "after")
    assert files(tmp_path / "after") == files(tmp_path / "before")
    assert [item.text for item in other.learned.items()] == ["I keep bees."]
    assert other.search("leek")[0].date == next(
        note.date[:10] for note in full.notes.all() if note.kind == "note" and note.writable
    )
    assert (other.settings.recall_tokens, other.settings.memories_dir) == (321, "memories")
    assert [fact.text for fact in other.profile("Bo").facts.all()] == ["User city: Oslo"]
    assert other.import_chats(write(tmp_path / "a.jsonl", plain("gone", "Gout."))).left_out == 1
    again = other.import_chats(tmp_path / name)
    assert (again.messages, again.others) == (0, {})


def test_an_export_holds_no_secret_setting_and_no_chat_off_the_record(full, cli, tmp_path):
    path = tmp_path / "backup.zip"
    assert cli("export", path) == f"Exported 2 chats, 14 other files, 1 other profile to {path}.\n"
    with zipfile.ZipFile(path) as archive:
        assert [name for name in archive.namelist() if b"t0ps3cret" in archive.read(name)] == []
        assert {"notes/pruning/cut.py", "memories/garden/herbs.json", "chats/herbs.jsonl"} < set(archive.namelist())
    full.export(tmp_path / "chats.jsonl")
    assert [json.loads(line)["id"] for line in (tmp_path / "chats.jsonl").read_bytes().splitlines()] == [
        "bees",
        "herbs",
    ]


def test_the_transcript_of_a_chat_that_is_off_the_record_stays_behind(memory, chat, tmp_path):
    memory.home.configure({"summarize": False})
    for turns in (["/memories off", "The t0ps3cret plan."], [HERBS[0]]):
        talk = chat(chat=turns[-1])
        for typed in (*turns, "/compact"):
            talk.say(typed)
    memory.export(tmp_path / "backup")
    (transcript,) = files(tmp_path / "backup/compactions").values()
    assert HERBS[0].encode() in transcript
    assert not any(b"t0ps3cret" in content for content in files(tmp_path / "backup").values())


@pytest.mark.parametrize("zipped", [False, True])
def test_another_home_folder_imports_like_its_export(full, other, tmp_path, zipped):
    (full.home.state / "write.lock").unlink(missing_ok=True)  # A lock's file need not outlast the lock.
    other.import_chats(shutil.make_archive(tmp_path / "copy", "zip", full.home.root) if zipped else full.home.root)
    assert sorted(path.stem for path in other.chats.folder.iterdir()) == ["bees", "herbs"]
    assert [item.text for item in other.learned.items()] == ["I keep bees."]
    assert other.settings.token == ""


def test_importing_into_a_store_that_is_in_use_loses_nothing_of_either(full, other, tmp_path):
    other.home.configure({"recall_tokens": 200})
    other.remember("User city: Porto")
    ours = lines(plain("herbs", HERBS[0], "Hostas."), plain("gone", "My diagnosis is gout."))
    other.import_chats(write(tmp_path / "ours.jsonl", ours))
    write(other.home.root / "notes/soup.md", "Onion soup.")
    write(other.home.root / "memories/garden/herbs.json", [SEED | {"output": "Sorrel."}])
    before = files(other.home.root / "memories")
    full.export(tmp_path / "backup.zip")
    other.import_chats(tmp_path / "backup.zip")
    assert said(other, "herbs") == [HERBS[0], "Hostas.", HERBS[1]]
    assert [(fact.text, fact.overridden) for fact in other.facts.visible()] == [
        ("User city: Ghent", True),
        ("User city: Porto", False),
    ]
    assert [seed.output for seed in other.seeds.load("garden/herbs.json")] == ["Sorrel.", HERBS[1]]
    assert {path.read_bytes() for path in other.home.root.glob("notes/soup*")} == {b"Leek soup.", b"Onion soup."}
    assert other.settings.recall_tokens == 200
    assert "chat:gone" not in other.forgotten
    other.undo()
    assert files(other.home.root / "memories") == before
    assert said(other, "herbs") == [HERBS[0], "Hostas."]


def test_an_export_by_a_newer_release_is_refused(cli, tmp_path):
    write(tmp_path / "backup/backstory.json", {"format": "backstory", "version": 99})
    assert "upgrade to import it" in cli("import", tmp_path / "backup", status=1)


def test_export_overwrites_no_folder_and_guesses_no_format(cli, home, tmp_path):
    write(tmp_path / "papers/thesis.md", "Mine.")
    assert "is not empty" in cli("export", tmp_path / "papers", status=1)
    assert "not all.tar.gz" in cli("export", tmp_path / "all.tar.gz", status=1)
    assert "inside the store" in cli("export", home / "chats/all.jsonl", status=1)
    (tmp_path / "empty").mkdir()
    cli("export", tmp_path / "empty")
    assert list(files(tmp_path / "empty")) == ["backstory.json"]


TEXT = st.text(min_size=1).map(str.strip).filter(bool)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"]), "content": TEXT},
    optional={"name": TEXT, "id": TEXT, "created": st.just("2026-03-04T08:15:00+01:00")},
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXT, TEXT, st.lists(MESSAGE, min_size=1, max_size=4))
def test_json_lines_come_out_as_they_went_in(memory, tmp_path, id, title, messages):
    chat = {"id": id, "title": title, "created": "2026-03-04T08:15:00", "messages": messages}
    memory.import_chats(write(tmp_path / "in.jsonl", chat))
    memory.export(tmp_path / "out.jsonl")
    memory.undo()
    assert json.loads((tmp_path / "out.jsonl").read_bytes()) == chat
