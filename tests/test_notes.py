"""Notes and skills as files: reading what people wrote, and writing what others can read."""

import os
import shutil
import sys
import tempfile
import unicodedata
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scripted import eventually
from skills_ref import read_properties, validate

from backstory import Memory
from backstory.base.errors import BackstoryError, NotFound

PLAYBOOK = """---
title: "Shade herbs"
tags: ["garden", "herbs"]
created: "2026-03-04T08:15:00.000Z"
updated: "2026-03-05T10:00:00.000Z"
---

Mint and chervil, café and crème brûlée.
"""
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such names or links")


@pytest.fixture
def memory(home):
    with Memory(home, embedder="none") as memory:
        yield memory


@pytest.fixture
def put(home):
    def write(name, content):
        path = home / "notes" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def found(memory, text):
    return [hit.id for hit in memory.search(text)]


def described(memory):
    [note] = memory.notes.all()
    return note.title, note.tags, note.date


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_playbook_note_reads_the_same_however_it_was_saved(memory, put, encoding, line_end):
    put("shade-herbs.MD", PLAYBOOK.replace("\n", line_end).encode(encoding))
    assert described(memory) == ("Shade herbs", ("garden", "herbs"), "2026-03-05")
    assert found(memory, "brûlée") == ["note:shade-herbs.MD"]
    assert memory.read("shade-herbs.MD") == PLAYBOOK


@pytest.mark.parametrize(
    ("header", "title", "tags"),
    [
        ("title: Soup: winter\ntags: a, b", "Soup: winter", ("a", "b")),
        ('title: "Say "hi" now"\ntags: ["a "x" b", "c"]', 'Say "hi" now', ('a "x" b', "c")),
        ("Title: no\nTags:\n- 1.10\n- '#b'", "no", ("1.10", "b")),
        ("title: [draft] plan\ntags: #a #b\n\tbroken: {", "[draft] plan", None),
        ("title: >\n  Long\n  one\ntags:\n  - a", "Long one", ("a",)),
        ("x: " + "[" * 7000, "soup", ()),
        ("Only prose between two rules.", "soup", ()),
    ],
    ids=range(7),
)
def test_any_front_matter_gives_a_searchable_note_and_the_file_is_left_alone(memory, put, header, title, tags):
    path = put("soup.md", text := f"---\n{header}\n---\nLeeks.")
    assert described(memory)[0] == title
    assert tags is None or described(memory)[1] == tags
    assert found(memory, "leeks") == ["note:soup.md"]
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize(
    "spelling", ["2021-05-04", "2021-05-04 10:30", "2021/5/4", "4 May 2021", "Tuesday, May 4th, 2021", "04.05.2021"]
)
def test_a_note_may_state_its_own_date(memory, put, spelling):
    put("a.md", f"---\ndate: {spelling}\nupdated: 2024-01-01\n---\nLeeks.")
    assert [hit.date for hit in memory.search("leeks")] == ["2021-05-04"]


def test_a_date_that_could_be_two_days_is_not_guessed(memory, put):
    put("a.md", "---\ndate: 04/05/2021\ncreated: 2020-01-01\n---\nLeeks.")
    assert described(memory)[2] == "2020-01-01"


def test_a_note_is_found_by_its_file_name_aliases_and_tags_even_if_empty(memory, put):
    put("Zebra facts.txt", "")
    put("okapi.md", "---\ntitle: Forest\naliases: [giraffe]\ntags: congo\n---")
    assert found(memory, "zebra") == ["note:Zebra facts.txt"]
    assert [found(memory, word) for word in ("okapi", "giraffe", "congo")] == [["note:okapi.md"]] * 3


@posix
@pytest.mark.parametrize("name", [unicodedata.normalize("NFD", "Café"), "a: 100% #1?\\", " 東京 🙂", "caf\udce9"])
def test_any_file_name_gives_an_id_that_can_be_read(memory, put, name):
    if "\udce9" in name and sys.platform == "darwin":
        pytest.skip("macOS has only UTF-8 names")
    put(f"{name}.md", "Leeks.")
    [id] = found(memory, "leeks")
    assert memory.read(id) == memory.read(unicodedata.normalize("NFC", id)) == "Leeks."


def test_a_name_may_mix_both_spellings_of_accents_but_letter_case_counts_on_every_system(memory, put):
    put(unicodedata.normalize("NFD", "Café/") + "crème.md", "Leeks.")
    assert [memory.notes.resolve("Café/crème")] == found(memory, "leeks")
    assert memory.notes.resolve("café/CRÈME.md") is None


def test_an_id_means_its_own_note_and_not_one_with_that_title(memory, put, cli):
    put("a.md", "Leeks.")
    cli("memorize", "note:a.md", "Beets.")
    assert memory.notes.open("note:a.md").text == "Leeks."


def test_the_end_of_a_long_note_is_found_at_its_heading(memory, put):
    put("long.md", "---\na: b\n---\n# Top\n" + "word " * 12_000 + "quince\n```\n# code\n```\nEnd\n===\n## Sub\nMedlar.")
    assert [(hit.line, hit.excerpt) for hit in memory.search("medlar")] == [(9, "End === ## Sub Medlar.")]
    assert [hit.line for hit in memory.search("quince")] == [4]


def test_only_notes_and_skill_files_are_indexed(memory, put):
    for name in ("a/b/c.md", ".obsidian/x.md", "a/.trash/x.md", "x.pdf", "s/ship/SKILL.md", "s/ship/ref/api.md"):
        put(name, "Leeks.")
    assert sorted(found(memory, "leeks")) == ["note:a/b/c.md", "skill:s/ship"]
    assert memory.read("s/ship/ref/api.md") == "Leeks."


def test_a_file_past_the_limit_is_refused_and_hides_no_other(memory, put):
    put("huge.txt", b"leeks " * 1_500_000)
    put("small.txt", "Leeks.")
    assert found(memory, "leeks") == ["note:small.txt"]
    with pytest.raises(BackstoryError, match="limit of 8 MB"):
        memory.read("huge.txt")


def test_later_folders_are_read_only_and_their_names_do_not_clash(memory, put, tmp_path, cli):
    put("a.md", "Our leeks.")
    (vault := tmp_path / "vault").mkdir()
    (vault / "a.md").write_bytes(b"Their leeks.")
    memory.home.configure({"note_dirs": ["notes", str(vault)]})
    assert {id: memory.read(id) for id in found(memory, "leeks")} == {
        "note:a.md": "Our leeks.",
        "note:vault:a.md": "Their leeks.",
    }
    assert "read-only" in cli("forget", "note:vault:a.md", status=1)
    assert "read-only" in cli("rewrite", "note:vault:a.md", "Their", "My", status=1)
    memory.home.configure({"note_dirs": [str(vault), "notes"]})
    memory.library.rescan()
    assert [memory.read(id) for id in found(memory, "leeks") if id == "note:notes:a.md"] == ["Our leeks."]


@posix
def test_no_path_or_link_leads_out_of_the_folders(memory, put, home, tmp_path, cli):
    (outside := tmp_path / "outside").mkdir()
    (secret := outside / "secret.md").write_bytes(b"Leeks.")
    cli("memorize", "ship", "Steps.", "--skill", "--description", "Ship it.")
    for link, target in {"link.md": secret, "folder": outside, "ship/link.md": secret, "ship/out": outside}.items():
        (home / "notes" / link).symlink_to(target)
    assert found(memory, "leeks") == []
    names = ["link.md", "folder/secret.md", "ship/link.md", "../../outside/secret.md", secret, "%2E%2E/config.toml"]
    for name in [*names, "a\0b", "x" * 5000]:
        with pytest.raises(NotFound):
            memory.read(f"note:{name}")
    for path in ("link.md", "out/new.md", "../new.md", secret, "C:\\new.md"):
        cli("memorize", "ship", "Text.", "--file", path, status=1)
    assert cli("memorize", "link", "Text.") == "Saved note:link-2.md\n"
    cli("forget", "ship")
    assert [(path, path.read_bytes()) for path in outside.iterdir()] == [(secret, b"Leeks.")]


def test_a_vault_that_holds_the_home_does_not_expose_its_other_files(memory, tmp_path):
    memory.home.configure({"note_dirs": ["notes", str(tmp_path)]})
    memory.remember("User city: Lyon")
    assert memory.notes.all() == []
    assert memory.notes.resolve("home/memories/global.md") is None


def test_the_watcher_follows_edits_renames_and_deletions(memory, put):
    def wait_for(text, ids):
        eventually(lambda: found(memory, text) == ids, 20)

    first, second, _ = put("a.md", "Leeks."), put("sub/b.md", "Beets."), put("c.md", "Kale.")
    memory.start()
    wait_for("leeks", ["note:a.md"])
    put("a.md.tmp", "Quince.").replace(first)
    wait_for("quince", ["note:a.md"])
    assert [found(memory, text) for text in ("leeks", "beets", "kale")] == [[], ["note:sub/b.md"], ["note:c.md"]]
    second.parent.rename(second.parent.with_name("moved"))
    first.unlink()
    wait_for("beets", ["note:moved/b.md"])
    wait_for("quince", [])
    put("moved/SKILL.md", "Steps.")
    wait_for("beets", [])


@pytest.mark.parametrize("clear", [shutil.rmtree, lambda folder: folder.rename(folder.with_name("old"))])
def test_the_watcher_follows_a_folder_that_a_sync_program_has_replaced(memory, put, clear):
    put("a.md", "Leeks.")
    memory.start()
    for word in ("beets", "kale"):  # The second can only be found by the watcher.
        path = put("a.md", word)
        eventually(lambda word=word: found(memory, word))
    clear(path.parent)
    for word in ("quince", "chard"):
        put("a.md", word)
        eventually(lambda word=word: found(memory, word))


def test_changes_made_while_we_were_off_are_found_at_start(home, put):
    for text, expected in [("Leeks.", ["note:a.md"]), ("Some beets.", [])]:
        put("a.md", text)
        with Memory(home, embedder="none") as memory:
            assert found(memory, "leeks") == expected


def test_our_edits_keep_unknown_front_matter_created_and_line_ends(memory, put, cli):
    kept = '# mine\ncreated: 2020-01-01\nlinks:\n  - "[[x]]"  # why\nbad: a: b\n'
    path = put("other name.md", f"---\n{kept}title: Soup\ntags: [a]\n---\nLeeks.\n".replace("\n", "\r\n"))
    before = path.read_bytes()
    assert cli("memorize", "Soup", input="---\ncreated: now\n---\nBeets.") == "Replaced note:other name.md\n"
    cli("rewrite", "other name", "Beets", "Kale")
    text = memory.read("Soup")
    assert text.startswith(f'---\n{kept}title: "Soup"\ntags: [a]\nupdated: "20')
    assert text.endswith('Z"\n---\n\nKale.\n')
    assert path.read_bytes() == text.replace("\n", "\r\n").encode()
    cli("undo")
    cli("undo")
    assert path.read_bytes() == before


def test_a_whole_text_is_saved_only_if_the_file_is_as_it_was_opened(memory, put):
    put("a.md", "Leeks.\n")
    opened = memory.notes.open("note:a.md")
    with memory.home.change(None) as change:
        memory.notes.save("note:a.md", "Beets.\r\n", opened.version, change)
    with pytest.raises(BackstoryError, match="changed since"), memory.home.change(None) as change:
        memory.notes.save("note:a.md", "Kale.", opened.version, change)
    assert memory.read("a.md") == "Beets.\n"


def test_edit_opens_the_users_editor(put, cli, tmp_path, monkeypatch):
    path = put("a.md", "Leeks.\n")
    (editor := tmp_path / "editor.py").write_bytes(b"import sys; open(sys.argv[1], 'ab').write(b'Beets.')")
    monkeypatch.setenv("VISUAL", f'"{sys.executable}" "{editor}"')
    assert cli("edit", "a") == "Edited note:a.md\n"
    assert path.read_bytes() == b"Leeks.\nBeets."
    assert [note["id"] for note in cli("notes", "--json")] == ["note:a.md"]


awkward = st.sampled_from(["C++ tips", "C# tips", "東京", "E:\\plans: May", "con", "..", "a --- b", "語" * 200, "?"])
titles = (awkward | st.text(min_size=1)).map(lambda text: unicodedata.normalize("NFC", text).strip()).filter(bool)


@given(st.lists(titles, min_size=1, max_size=4))
def test_each_title_has_one_legal_file_and_reads_back_exactly(titles):
    from pathvalidate import validate_filename

    with tempfile.TemporaryDirectory() as home, Memory(home) as memory:
        for title in titles:
            with memory.home.change(None) as change:
                memory.notes.write_note(title, "Text.", change)
        notes = memory.notes.all()
        assert sorted(note.title for note in notes) == sorted(set(titles))
        for note in notes:
            validate_filename(Path(note.path).name)
            assert Path(note.path).parent == memory.home.root / "notes"
            assert yaml.safe_load(memory.read(note.id).split("---")[1])["title"] == note.title


@given(st.sampled_from(["Ship App", "ship_app", "größe-2", "東京"]), titles, st.lists(titles, max_size=2))
def test_skills_that_we_write_pass_the_reference_validator(name, description, tags):
    with tempfile.TemporaryDirectory() as home, Memory(home) as memory:
        with memory.home.change(None) as change:
            memory.notes.write_skill(name, description, "Steps.", change, tags)
        [folder] = (memory.home.root / "notes").iterdir()
        assert validate(folder) == []
        assert read_properties(folder).description == description


def test_a_playbook_skill_becomes_valid_when_it_is_edited(put, cli):
    header = "name: ship\ndescription: Use: always\nlicense: MIT\ncreated: 2020-01-01\nupdated: 2020-01-02"
    folder = put("ship/SKILL.md", f"---\n{header}\nmetadata:\n    author: me\n---\nSteps.").parent
    assert "the name ship" in cli("rewrite", "ship", "name: ship", "name: boat", status=1)
    cli("rewrite", "ship", "Steps", "Stages")
    assert validate(folder) == []
    skill = read_properties(folder)
    assert (skill.license, skill.metadata["created"], skill.metadata["author"]) == ("MIT", "2020-01-01", "me")


def test_a_skill_is_forgotten_and_brought_back_with_its_files(memory, put, cli):
    cli("memorize", "Ship App", "Steps.", "--skill", "--description", "Ship it.")
    cli("memorize", "Ship App", "make\n", "--file", "scripts/run.sh")
    put("ship-app/notes.md", "Not a note.")
    cli("forget", "skill:ship-app")
    assert memory.notes.all() == []
    cli("undo")
    assert memory.read("ship-app/scripts/run.sh") == "make\n"


@pytest.mark.parametrize("folder", ["garden", "Garden"])
def test_a_skill_does_not_swallow_a_folder_of_notes(put, cli, folder):
    put(f"{folder}/a.md", "Leeks.")
    assert "another name" in cli("memorize", "garden", "Steps.", "--skill", "--description", "Dig.", status=1)
