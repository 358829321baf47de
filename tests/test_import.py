"""What holds for every import, shown with JSON Lines."""

import errno
import json
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from imported import chatgpt, lines, lm_studio, plain, said, write, zipped

from backstory.base import home as write_path
from backstory.base.errors import BackstoryError
from backstory.work.importers import intake, reading, report
from backstory.work.importers.importer import import_path

HERBS = ("Which herbs like shade?", "Mint and chervil.")


@pytest.fixture(autouse=True)
def keywords_only(home, monkeypatch):
    monkeypatch.setenv("BACKSTORY_EMBEDDER", "none")


def test_ids_may_be_numbers_and_both_speakers_users(memory, tmp_path):
    messages = [
        {"id": 0, "role": "user", "name": "Ana", "content": "I adopted a tortoise."},
        {"id": 1, "role": "User", "name": "Bo", "content": "Lovely!", "created": "2026-03-05 09:00"},
        {"role": "system", "content": "Be brief."},
    ]
    memory.import_chats(write(tmp_path / "a.jsonl", {"id": 7, "created": "2026-03-04T08:15:00", "messages": messages}))
    assert memory.read("chat:7").splitlines()[2:] == [
        *("Ana (2026-03-04 08:15):", "I adopted a tortoise.", ""),
        *("Bo (2026-03-05 09:00):", "Lovely!"),
    ]
    assert "Ana: I adopted a tortoise." in memory.recall("Who adopted a tortoise?").text


def test_importing_twice_adds_nothing_and_a_grown_chat_only_its_new_turns(cli, tmp_path):
    path = write(tmp_path / "a.jsonl", plain("c", *HERBS))
    assert cli("import", path) == "Imported 2 messages in 1 chat.\n"
    assert cli("import", path) == "Imported 0 messages in 0 chats. 1 chat had nothing new.\n"
    assert cli("import", write(path, plain("c", *HERBS, "And sun?"))) == "Imported 1 message in 1 chat.\n"


def test_a_forgotten_chat_stays_forgotten(memory, tmp_path):
    memory.import_chats(path := write(tmp_path / "a.jsonl", plain("c", *HERBS)))
    memory.forget("chat:c")
    assert memory.import_chats(path).left_out == 1
    assert not memory.search("chervil")


def test_one_undo_takes_back_an_import_of_many_batches(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "CHATS_AT_ONCE", 2)
    memory.import_chats(write(tmp_path / "a.jsonl", lines(*(plain(n, *HERBS) for n in range(5)))))
    assert memory.undo().summary == "Import a.jsonl"
    assert not list(memory.chats.folder.iterdir())


def test_the_current_folder_is_named_in_the_history(memory, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "old/a.jsonl", plain("c", *HERBS)).parent)
    memory.import_chats(".")
    assert memory.undo().summary == "Import old"


def test_an_interrupted_import_goes_on_where_it_stopped(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "CHATS_AT_ONCE", 2)
    path, read = write(tmp_path / "a.jsonl", lines(*(plain(n, *HERBS) for n in range(5)))), []

    def interrupt(count):
        read.append(count)
        if len(read) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_path(memory, path, print, interrupt)
    assert report.status_lines(memory.home)[0].endswith("4 messages in 2 chats. Import it again to go on.")
    again = memory.import_chats(path)
    assert (again.chats, again.unchanged) == (3, 2)


def test_a_full_disk_stops_the_import_and_says_so(memory, tmp_path, monkeypatch):
    def full(contents):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(write_path, "replace_files", full)
    with pytest.raises(BackstoryError, match=r"No space left on device.*import again"):
        memory.import_chats(write(tmp_path / "a.jsonl", plain("c", *HERBS)))


def test_each_skipped_file_and_line_is_named_with_its_cause(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bad = [plain("d", "Hi", created="03/04/2026"), {"messages": []}, {"id": "r", "messages": [{"role": "Ana"}]}]
    write(tmp_path / "old/a.jsonl", '{"id": "cut\n' + lines(plain("c", *HERBS), *bad))
    write(tmp_path / "old/1.conversation.json", json.dumps(lm_studio(*HERBS))[:-30])
    write(tmp_path / "old/user.json", {"email": "ana@example.org"})
    write(tmp_path / "old/photo.png", b"\x89PNG")
    assert cli("import", "old").replace("\\", "/").splitlines() == [
        "Imported 2 messages in 1 chat.",
        "Skipped old/1.conversation.json: line 1: not valid JSON (Expecting ',' delimiter); the file seems cut short.",
        "Skipped old/a.jsonl: line 1: not valid JSON (Invalid control character).",
        "Skipped old/a.jsonl: line 3: the date “03/04/2026” is not written like 2026-03-04T08:15:00.",
        "Skipped old/a.jsonl: line 4: Object missing required field `id`.",
        "Skipped old/a.jsonl: line 5: Object missing required field `content` - at `messages[0]`.",
        "Skipped old/user.json: holds no chats in a format that Backstory knows.",
        "Skipped for their type: old/photo.png.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"bees": 1}', "holds no chats"),
        ("a.json", "[1, 2]", "holds no chats"),
        ("a.pdf", "%PDF-1.7", "not valid JSON"),
        ("a.jsonl", '{"id": "caf\xe9", "messages": []}'.encode("cp1252"), "save it as UTF-8"),
        ("a.zip", "PK\x03\x04", "cut short"),
        ("a.jsonl.zst", "plain text", "Zstandard"),
        ("a.json", "[" * 500_000, "nested more deeply"),
        ("a.jsonl", "{oops\n" * 5000, "not valid JSON"),
        ("a.json", '[{"mapping": 4}]', "odd value"),
        ("a.json", '[{"chat": {"messages": [{"role": "Ana", "content": "Hi"}]}}]', "the role “Ana” is not user"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_of_which_nothing_can_be_read_is_an_error(cli, tmp_path, name, content, cause):
    assert cause in cli("import", write(tmp_path / name, content), status=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_as_windows_saves_it_gives_the_same_chats(memory, tmp_path, encoding):
    line = json.dumps(plain("c", "Łódź 東京 🐢"), ensure_ascii=False)
    memory.import_chats(write(tmp_path / "A.JSONL", f"\r\n{line}\r\n\r\n".encode(encoding)))
    assert said(memory, "c") == ["Łódź 東京 🐢"]


def test_half_an_emoji_costs_one_character_and_not_the_chat(memory, tmp_path):
    memory.import_chats(write(tmp_path / "a.jsonl", plain("c", "A tortoise 🐢 and \ud83d", "\udc22 half")))
    assert said(memory, "c") == ["A tortoise 🐢 and ?", "? half"]


def test_archives_inside_an_archive_are_read_but_not_without_end(cli, tmp_path):
    path = zipped(tmp_path / "0.zip", {"../../conversations-000.json": [chatgpt("c", *HERBS)]})
    for depth in range(1, 4):
        path = zipped(tmp_path / f"{depth}.zip", {path.name: path.read_bytes()})
    assert "nested more deeply than the limit of 3" in cli("import", path, status=1)
    assert cli("import", tmp_path / "2.zip") == "Imported 2 messages in 1 chat.\n"


def test_what_unpacks_to_far_more_than_its_size_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "ALWAYS_UNPACKED_BYTES", 1000)
    spaces = b" " * 2_000_000
    for path in (
        zipped(tmp_path / "a.zip", {"a.json": spaces}),
        write(tmp_path / "a.jsonl.zst", zstandard.compress(spaces)),
    ):
        assert "more than the limit of 200 times its size" in cli("import", path, status=1)


def test_a_packing_method_that_cannot_be_bounded_is_refused(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.json", "[]")
    assert "unpack the archive first" in cli("import", tmp_path / "a.zip", status=1)


def test_the_size_limit_is_on_one_chat_and_not_on_the_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 100)
    monkeypatch.setattr(reading, "MAX_RECORD_CHARACTERS", 1000)
    path = write(tmp_path / "a.json", [*(chatgpt(str(n), *HERBS) for n in range(9)), chatgpt("long", "word " * 900)])
    result = cli("import", path, "--json")
    assert result["chats"] == 9
    assert result["skipped"] == [{"file": str(path), "cause": "line 1: a record is over the limit of 1,000 characters"}]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(st.text(), JSON, max_size=3), max_size=4), st.integers(4, 40), st.booleans())
def test_records_are_the_same_wherever_the_file_is_cut_into_chunks(tmp_path_factory, values, size, as_array):
    path = tmp_path_factory.getbasetemp() / "chunks.json"
    write(path, json.dumps(values, indent=1, ensure_ascii=False) if as_array else lines(*values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "CHUNK_BYTES", size)
        assert [(record.value, record.fault) for record in reading.records(path)] == [(value, "") for value in values]
