import json
import shutil
import time

import pytest
from imported import dsh, dsh_event, lines, lm_studio, said, write
from scripted import eventually

from backstory import Memory
from backstory.base.history import BACKGROUND
from backstory.work.importers import following, formats, report

HERBS = ["Which herbs like shade?", "Mint and chervil."]
SUN = ["And which ones want full sun?", "Thyme and rosemary."]


@pytest.fixture
def folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSTORY_EMBEDDER", "none")
    monkeypatch.setattr(following, "REST_SECONDS", 0.05)
    monkeypatch.setattr(following, "TICK_SECONDS", 0.02)
    write(home / "config.toml", f"learn = false\nfollow = [{json.dumps(str(tmp_path / 'conversations'))}]\n")
    return tmp_path / "conversations"


@pytest.fixture
def memory(folder, home):
    with Memory(home) as memory:
        memory.start()
        yield memory
        assert not memory.home.faults


def until(condition):
    eventually(condition, 20)


def holds(memory, id, texts):
    until(lambda: memory.chats.path(id).exists() and said(memory, id) == texts)


def settle(memory, folder):
    """Returns once the follower has seen, and waited out, all that happened before."""
    for _ in range(2):
        id = str(time.time_ns())
        write(folder / f"{id}.conversation.json", lm_studio("Hi", "Hello"), age=0)
        holds(memory, id, ["Hi", "Hello"])


def test_a_folder_is_followed_from_when_it_appears_and_is_never_written_to(memory, folder):
    path = write(folder / "17.conversation.json", lm_studio(*HERBS))
    holds(memory, "17", HERBS)
    content = write(path, lm_studio(*HERBS, *SUN)).read_bytes()
    holds(memory, "17", HERBS + SUN)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], content)
    assert [action.summary for action in memory.home.history.actions()] == []


def test_a_half_written_file_is_shown_as_skipped_until_it_is_whole(memory, folder):
    path = write(folder / "17.conversation.json", json.dumps(lm_studio(*HERBS))[:-40])
    until(lambda: any(f"Skipped {path}: line 1: not valid JSON" in line for line in report.status_lines(memory.home)))
    write(path, lm_studio(*HERBS))
    holds(memory, "17", HERBS)
    until(lambda: report.status_lines(memory.home) == [f"Following {folder}"])


def test_a_file_that_was_locked_is_read_again_though_it_has_not_changed(memory, folder, monkeypatch):
    def locked(path, fault):
        raise PermissionError(13, "In use by another process")

    with monkeypatch.context() as patch:
        patch.setattr(formats, "chats_in", locked)
        write(folder / "17.conversation.json", lm_studio(*HERBS))
        until(lambda: "In use by another process" in report.status_lines(memory.home)[-1])
    settle(memory, folder)
    assert said(memory, "17") == HERBS


def test_a_turn_that_is_under_way_waits_for_its_end(memory, folder):
    *events, reply = dsh(*HERBS, *SUN)
    events.append(dsh_event("tool/call", name="grep", arguments="sun"))
    write(folder / "session.jsonl", lines(*events))
    holds(memory, "session-1", HERBS)
    write(folder / "session.jsonl", lines(*events, reply))
    holds(memory, "session-1", HERBS + SUN)


def test_a_chat_deleted_in_lm_studio_is_forgotten_undoably(memory, folder):
    path = write(folder / "17.conversation.json", lm_studio(*HERBS))
    settle(memory, folder)
    path.unlink()
    until(lambda: not memory.chats.exists("17"))
    (action,) = memory.home.history.actions(BACKGROUND)
    assert memory.undo(id=action.id).summary == "Forget Herbs, which was deleted in LM Studio"
    settle(memory, folder)
    assert said(memory, "17") == HERBS


def test_a_moved_chat_a_missing_folder_and_an_expired_session_forget_nothing(memory, folder):
    moved = write(folder / "17.conversation.json", lm_studio(*HERBS))
    write(folder / "Old/18.conversation.json", lm_studio(*HERBS))
    session = write(folder / "session.jsonl", lines(*dsh(*HERBS)))
    settle(memory, folder)
    (folder / "Garden").mkdir()
    moved.rename(folder / "Garden" / moved.name)
    shutil.rmtree(folder / "Old")
    session.unlink()
    settle(memory, folder)
    folder.rename(folder.with_name("unplugged"))
    until(lambda: "no such folder" in report.status_lines(memory.home)[-1])
    settle(memory, folder)
    assert [said(memory, id) for id in ("17", "18", "session-1")] == [HERBS] * 3


def test_a_folder_that_loses_all_its_chats_at_once_forgets_nothing(memory, folder):
    paths = [write(folder / f"{id}.conversation.json", lm_studio(*HERBS)) for id in ("17", "18")]
    noted = memory.home.state / "imports/followed.json"
    until(lambda: noted.exists() and noted.read_bytes().count(b".conversation") == 2)
    for path in paths:
        path.unlink()
    until(lambda: b".conversation" not in noted.read_bytes())
    assert [said(memory, id) for id in ("17", "18")] == [HERBS] * 2


def test_what_is_said_while_recording_is_paused_never_comes_in(memory, folder):
    settle(memory, folder)
    memory.home.configure({"record": False})
    until(lambda: b",null]" in (memory.home.state / "imports/followed.json").read_bytes())
    time.sleep(1)  # Messages are dated to the second.
    chat = lm_studio("My diagnosis is gout.", "Sorry.", time=int(time.time()))
    chat["messages"][:0] = lm_studio(*HERBS)["messages"]
    write(folder / "17.conversation.json", chat)
    assert report.status_lines(memory.home) == [f"Following {folder}: paused by the setting `record`."]
    memory.home.configure({"record": None})
    holds(memory, "17", HERBS)


def test_one_follower_works_at_a_time_and_another_takes_over(folder, home, monkeypatch):
    workers, take = set(), following.Follower._take
    monkeypatch.setattr(following.Follower, "_take", lambda self, stamps: (workers.add(self), take(self, stamps)))
    with Memory(home) as second:
        with Memory(home) as first:
            first.start()
            settle(first, folder)
            second.start()
            settle(first, folder)
            assert len(workers) == 1
        settle(second, folder)
        assert len(workers) == 2
