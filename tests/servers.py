"""Real programs in their own processes: Backstory, llama-server and Ollama."""

import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx2 as httpx
from scripted import eventually, http

LIVE = Path(os.environ.get("LIVE_DIR") or Path.home() / ".cache/backstory-live")
"""Filled by `.ci/install-live`."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return http.get(url).is_success
    return False


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def backstory(upstream, home, python=sys.executable):
    """Gives its URL. It is killed at the end, with no chance to tidy up."""
    command = [python, "-m", "backstory", "serve", "--upstream", upstream, "--port", "0"]
    with _running(
        command, stdout=subprocess.PIPE, encoding="utf-8", env=os.environ | {"BACKSTORY_HOME": str(home)}
    ) as process:
        url = next(match[1] for line in process.stdout if (match := re.match(r"Point .* at (\S+)/v1", line)))
        assert http.get(f"{url}/health").is_success
        yield url
        process.kill()


@contextlib.contextmanager
def llama_server(file, context):
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    options = ["--host", "127.0.0.1", "--port", port, "-c", context, "-np", 1, "-t", 1, "--cache-ram", 0, "--offline"]
    with _running([LIVE / "llama/bin/llama-server", "-m", LIVE / file, "--alias", "m", *options], **quiet):
        eventually(lambda: _answers(f"http://127.0.0.1:{port}/health"), 120)
        yield f"http://127.0.0.1:{port}/v1"


@contextlib.contextmanager
def ollama(folder):
    host, program = f"127.0.0.1:{free_port()}", LIVE / "ollama/bin/ollama"
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    options["env"] = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    (modelfile := folder / "Modelfile").write_text(
        f"FROM {LIVE / 'small.gguf'}\nPARAMETER num_thread 1\n", encoding="utf-8"
    )
    with _running([program, "serve"], **options):
        eventually(lambda: _answers(f"http://{host}/api/version"), 120)
        subprocess.run([program, "create", "m", "-f", modelfile], check=True, **options)
        yield f"http://{host}/v1"


def tap(model, upstream):
    """Has the scripted server note each request and pass it to a real one. Gives the list of its answers."""
    answers, root = [], upstream.removesuffix("/v1")

    def relay(body):
        response = http.post(f"{upstream}/chat/completions", json=body | {"stream": False}, timeout=600)
        answers.append(response.json())
        if response.is_error:
            return response.status_code, answers[-1]
        choice = answers[-1]["choices"][0]
        return choice["message"] | {"finish_reason": choice["finish_reason"]}

    model.respond = relay
    for path in ("/props", "/api/ps"):
        model.pages[path] = lambda body, path=path: ((page := http.get(root + path)).status_code, page.content)
    return answers
