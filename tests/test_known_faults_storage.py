"""Ways in which files, limits and locks have gone wrong in other memory tools."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pathvalidate import validate_filename
from scripted import http

from backstory import Memory

HOLD_THE_INDEX = """
import sqlite3, sys
index = sqlite3.connect(sys.argv[1])
index.execute("BEGIN IMMEDIATE")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def keywords_only(memory):
    memory.home.configure({"embedder": "none"})


def test_a_huge_paragraph_is_embedded_in_pieces_and_its_last_word_is_found(memory, model, cli):
    texts = []

    def embed(body):
        texts.extend(body["input"])
        return {"data": [{"index": i, "embedding": [1.0, len(text) % 7]} for i, text in enumerate(body["input"])]}

    model.pages["/v1/embeddings"] = embed
    memory.home.configure({"embedder": "small", "embedder_url": model.url})
    cli("memorize", "Wall", input="brick " * 10_000 + "keystone")
    memory.catch_up()
    assert max(map(len, texts)) < 2000
    assert any(text.rstrip().endswith("keystone") for text in texts)
    [hit] = memory.search("keystone")
    assert (hit.id, "keystone" in hit.excerpt) == ("note:wall.md", True)


@pytest.mark.parametrize("folder", ["notes", "seeds"])
def test_a_name_with_windows_path_characters_gives_a_legal_file_inside_the_store(folder, archive, memory, home, cli):
    name = r"D:\trips: June"
    if folder == "notes":
        cli("memorize", name, "Pack the tent.")
        assert [hit.title for hit in memory.search("tent")] == [name]
    else:
        archive("c", "What do I need?", "Pack the tent.")
        memory.save("c", name, name)
    [hit] = memory.search("tent", [folder.removesuffix("s")])
    assert "Pack the tent." in memory.read(hit.id)
    for path in home.rglob("*"):
        validate_filename(path.name, platform="universal")
    assert any("trips" in path.name for path in home.rglob("*") if path.is_file())


def test_the_tools_enforce_the_limits_that_their_schemas_leave_out(url, memory):
    assert "maxLength" not in http.get(f"{url}/tools").text
    for tool, arguments, limit in [
        ("remember", {"content": "x" * 10_001, "scope": "global"}, "10,000"),
        ("memorize", {"title": "Huge", "body": "x" * (8 * 2**20 + 1)}, "8 MB"),
        ("memorize", {"name": "ship", "description": "x" * 1025, "body": "Steps."}, "1,024"),
    ]:
        answer = http.post(f"{url}/tools/{tool}", json=arguments).json()
        assert (answer["error"], limit in answer["text"]) == (True, True), answer["text"]
    assert (memory.facts.all(), memory.notes.all()) == ([], [])


def test_a_store_opened_while_another_process_writes_waits_and_keeps_its_index(memory, home):
    def open_save_and_search():
        with Memory(home) as other:
            other.remember("User tea: oolong")
            return [len(other.search(word)) for word in ("oolong", "Lyon")], other.status().faults

    memory.remember("User city: Lyon")
    memory.search("Lyon")
    [index] = (home / "index").glob("*.db")
    inode, command = index.stat().st_ino, [sys.executable, "-c", HOLD_THE_INDEX, index]
    with ThreadPoolExecutor() as pool:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            assert writer.stdout.readline()
            saving = pool.submit(open_save_and_search)
            with pytest.raises(TimeoutError):
                saving.result(1)
        assert saving.result() == ([1, 1], [])
    assert index.stat().st_ino == inode
