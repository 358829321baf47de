"""A server that outlives whoever started it.

It holds a lock for as long as it runs, and runs for as long as the file with its address exists. So stopping it
takes no signal, which Windows lacks, and no process id, which may have passed to another program.
"""

import contextlib
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx2 as httpx
from filelock import FileLock, Timeout

from backstory.base.errors import BackstoryError, explain
from backstory.base.files import read_bytes, read_text, replace_files
from backstory.base.home import Home
from backstory.base.model import client_options
from backstory.doors.setup.launch import PYTHON, local_url
from backstory.memory import Memory

PATIENCE_SECONDS = 60


def _address(home: Home) -> Path:
    return home.state / "server.url"


def _lock(home: Home) -> FileLock:
    return FileLock(home.state / "server.lock")


def _answering(home: Home) -> str:
    """The address of this server, or of a `serve`; empty if neither runs."""
    ours = (read_bytes(_address(home)) or b"").decode()
    usual = local_url(home.settings.host, home.settings.port) if home.settings.port else ""
    with httpx.Client(**client_options()) as client:
        for url in filter(None, dict.fromkeys([ours, usual])):
            with contextlib.suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
                if client.get(f"{url}/health", timeout=2).json()["service"] == "backstory":
                    return url
    return ""


def start(home: Home) -> str:
    """Gives the server's address, whether or not it had to be started."""
    with FileLock(home.state / "starting.lock"):  # Of two programs that ask at once, the second finds it running.
        return _answering(home) or _launch(home)


def _launch(home: Home) -> str:
    log = home.state / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*PYTHON, __name__],
            cwd=home.root,  # Windows cannot replace the plugin's folder while a process stands in it.
            env=os.environ | {"BACKSTORY_HOME": str(home.root)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (url := _answering(home)):
        if server.poll():
            raise BackstoryError(read_text(log).strip().rpartition("\n")[2] or "The server ended without a word.")
        if time.monotonic() > deadline:
            raise BackstoryError(f"The server did not answer within a minute. Its log is {log}.")
        time.sleep(0.1)
    server.returncode = 0  # It is meant to go on, so Python need not warn that nobody waits for it.
    return url


def is_running(home: Home) -> bool:
    with contextlib.suppress(Timeout), _lock(home).acquire(blocking=False):
        return False
    return True


def stop(home: Home) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_running(home):
        with contextlib.suppress(PermissionError):  # Windows refuses while another process reads the file.
            _address(home).unlink(missing_ok=True)
        if time.monotonic() > deadline:
            raise BackstoryError("The server is still finishing its work, and will stop when it has.")
        time.sleep(0.05)


def _serve() -> None:
    from backstory.doors.http.server import Server

    logging.basicConfig(format="%(asctime)s %(message)s")
    memory = Memory()
    address = _address(memory.home)
    lock = _lock(memory.home)
    with contextlib.suppress(Timeout), lock.acquire(timeout=1), memory, Server(memory).in_background() as url:
        replace_files({address: local_url(memory.settings.host, urlsplit(url).port).encode()})
        while address.exists():
            time.sleep(0.25)


if __name__ == "__main__":
    try:
        _serve()
    except (BackstoryError, OSError) as error:
        sys.exit(explain(error))
