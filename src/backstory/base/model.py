"""The model server: finding it, asking what it has loaded, and asking it for text."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2 as httpx
import msgspec

from backstory.base.errors import Cancelled, ModelError, Unreachable
from backstory.base.home import Home
from backstory.base.reasoning import without_reasoning
from backstory.base.settings import base_url

Json = dict[str, Any]
ASSUMED_CONTEXT = 4096
FRESH_SECONDS = 3
TIMEOUT = httpx.Timeout(None, connect=5)
NO_SERVER = (
    "No model server was found. Start LM Studio's server (Developer tab, or `lms server start`), "
    "`ollama serve` or `llama-server`, or give its address with `backstory serve --upstream URL`."
)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def transport_options() -> dict[str, Any]:
    """llama-server drops a connection that is reused after a stream, and no web proxy should see local chats."""
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    return {"limits": limits, "trust_env": False, "verify": _tls()}


def client_options() -> dict[str, Any]:
    return transport_options() | {"timeout": TIMEOUT}


@dataclass(frozen=True)
class Answer:
    text: str
    """Without reasoning."""
    reasoning: str
    complete: bool
    """False if the output limit cut it off."""

    def json(self) -> Any:
        """The first JSON value in the answer, whatever surrounds it. Some servers file it under reasoning."""
        import json

        text = self.text or self.reasoning
        for start in (i for i, character in enumerate(text) if character in "{["):
            with contextlib.suppress(ValueError, RecursionError):
                return json.JSONDecoder().raw_decode(text, start)[0]
        raise ModelError("The model's answer holds no JSON.")


class Stop:
    """Lets another thread end a model call, even while the server is still reading the prompt."""

    def __init__(self) -> None:
        self.requested = False
        self._socket: socket.socket | None = None

    def request(self) -> None:
        self.requested = True
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def check(self) -> None:
        if self.requested:
            raise Cancelled("The model call was stopped.")

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self.requested:
                self.request()


class ModelServer:
    def __init__(self, home: Home, url: str = "") -> None:
        """Without `url`, the server of the settings, or whichever is found."""
        self._home, self._url = home, url
        self._client = httpx.Client(**client_options())
        self._found = ""
        self._probing = threading.Lock()
        self._probes = {
            "/api/v1/models": _lm_studio,
            "/api/ps": _ollama,
            "/props": _llama,
            "/api/v0/models": _lm_studio_0,
        }
        self._loaded: tuple[float, dict[str, int] | None] = (-FRESH_SECONDS, None)
        self.authorization = ""
        """What the newest chat sent, so that our own calls are let in as well."""
        self.last_model = ""
        self.refused_beyond: dict[str, int] = {}
        """Contexts that only an overflow error has told of."""
        self._seen: dict[str, int] = {}

    def close(self) -> None:
        self._client.close()

    def known_url(self) -> str:
        """Empty if a server has yet to be looked for."""
        named = self._url or self._home.settings.upstream
        return base_url(named) if named else self._found

    def url(self) -> str:
        if not self.known_url():
            self._found = next(filter(self.answers, map(base_url, self._home.settings.discover)), "")
        if not (url := self.known_url()):
            raise Unreachable(NO_SERVER)
        return url

    def answers(self, url: str) -> bool:
        """Port 8080 may belong to any program, so it must answer as a model server does."""
        try:
            response = self._client.get(f"{url}/models", headers=self.headers(), timeout=2)
            return ("error" if response.status_code in (401, 503) else "data") in response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError):
            return False

    def lost(self, error: Exception) -> Unreachable:
        """The error for a failed connection. The next call looks for a server afresh."""
        url, self._found = self.known_url(), ""
        return Unreachable(
            f"The model server at {url} does not answer ({error or type(error).__name__}). Start LM Studio's server "
            "(Developer tab, or `lms server start`), `ollama serve` or `llama-server`."
        )

    def headers(self) -> dict[str, str]:
        key = self._home.settings.upstream_key
        value = "" if self._url else f"Bearer {key}" if key else self.authorization
        return {"authorization": value} if value else {}

    def loaded(self) -> dict[str, int] | None:
        """Each loaded model's context in tokens; None if the server has no way to say."""
        with self._probing:
            if time.monotonic() - self._loaded[0] > (0.1 if self._loaded[1] == {} else FRESH_SECONDS):
                loaded = self._probe()
                self._loaded = time.monotonic(), loaded
            return self._loaded[1]

    def _probe(self) -> dict[str, int] | None:
        root = self.url().removesuffix("/v1")
        for path, read in list(self._probes.items()):
            try:
                loaded = read(self._client.get(root + path, headers=self.headers(), timeout=2).json())
            except httpx.TransportError:
                return {}
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
            self._probes = {path: read} | self._probes
            return {name: tokens for name, tokens in loaded.items() if isinstance(tokens, int) and tokens > 0}
        return None

    def context(self, model: str = "") -> int:
        return self._context(model) or ASSUMED_CONTEXT

    def knows_context(self, model: str) -> bool | None:
        """False if `context` only assumes one; None if the server will say once it has loaded the model."""
        return bool(self._context(model)) or (None if self._loaded[1] == {} else False)

    def _context(self, model: str) -> int:
        if tokens := self._home.settings.context_tokens:
            return tokens
        try:
            loaded = self.loaded() or {}
        except Unreachable:
            loaded = {}
        self._seen |= loaded  # Servers unload an idle model, and load it again as it was.
        named = self._seen.get(model) or self._seen.get(f"{model}:latest")
        # Under a name that it has not loaded, a server may answer with a model that it has.
        told = named or min(loaded.values(), default=0)
        return told or self.refused_beyond.get(model, 0)

    def models(self) -> list[str]:
        try:
            response = self._client.get(f"{self.url()}/models", headers=self.headers(), timeout=5)
            return [model["id"] for model in response.raise_for_status().json()["data"] or []]
        except httpx.TransportError as error:
            raise self.lost(error) from error
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise ModelError(f"The model server does not list its models: {error}") from error

    def current_model(self, may_load: bool = False) -> str:
        """The model to use when none is named. Naming one that is not loaded could push the user's out."""
        loaded = self.loaded()
        names = list(loaded) if loaded else self.models()  # Also tells an empty server from a dead one.
        if loaded == {} and not may_load:
            names = []
        if self.last_model in names or f"{self.last_model}:latest" in names:
            return self.last_model
        for name in names:
            if "embed" not in name.lower():
                return name
        raise Unreachable("The model server has no model loaded.")

    def ask(
        self,
        messages: Sequence[Json],
        *,
        max_tokens: int,
        model: str = "",
        schema: Json | None = None,
        stop: Stop | None = None,
        timeout: float = 600,
        **options: Any,
    ) -> Answer:
        """`timeout` is the longest silence. A server that refuses the schema is asked again without it."""
        stop = stop or Stop()
        body = {"model": model or self.current_model(), "messages": messages, "max_tokens": max_tokens}
        body |= {"temperature": 0, "stream": True, **options}
        if schema:
            shape = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
            with contextlib.suppress(_Refused):
                return self._ask(body | {"response_format": shape}, stop, timeout)
        return self._ask(body, stop, timeout)

    def _ask(self, body: Json, stop: Stop, timeout: float) -> Answer:
        text, reasoning, finish = "", "", None
        try:
            for choice in self._choices(body, stop, timeout):
                part = choice.get("delta") or choice.get("message") or {}
                text += part.get("content") or ""
                reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
                finish = choice.get("finish_reason") or finish
        except httpx.TransportError as error:
            stop.check()
            raise self.lost(error) from error
        except (msgspec.DecodeError, AttributeError, TypeError) as error:
            raise ModelError(f"The model server's answer cannot be read: {error}") from error
        stop.check()
        return Answer(without_reasoning(text), reasoning, complete=finish not in ("length", None))

    def _choices(self, body: Json, stop: Stop, timeout: float) -> Iterator[Json]:
        stop.check()
        url, trace = f"{self.url()}/chat/completions", {"trace": stop.trace}
        request = self._client.stream("POST", url, json=body, headers=self.headers(), timeout=timeout, extensions=trace)
        with request as response:
            if response.is_error:
                kind = _Refused if response.status_code in (400, 422) else ModelError
                reason = response.read().decode(errors="replace")[:300]
                raise kind(f"The model server answered {response.status_code}: {reason}")
            for event in _events(response):
                if event.get("error"):
                    raise ModelError(f"The model server reported: {str(event['error'])[:300]}")
                yield from event.get("choices") or []


def _events(response: httpx.Response) -> Iterator[Json]:
    """Some servers answer all at once even when they are asked for a stream."""
    if "event-stream" not in response.headers.get("content-type", ""):
        return iter([msgspec.json.decode(response.read())])
    data = (line[5:] for line in response.iter_lines() if line.startswith("data:"))
    return (msgspec.json.decode(event) for event in data if event.strip() != "[DONE]")


class _Refused(ModelError):
    pass


def _lm_studio(reply: Json) -> dict[str, int]:
    models = [model for model in reply["models"] if model.get("type") != "embedding"]
    return {
        instance.get("id") or model["key"]: instance["config"]["context_length"]
        for model in models
        for instance in model["loaded_instances"]
    }


def _lm_studio_0(reply: Json) -> dict[str, int]:
    models = [model for model in reply["data"] if model.get("type") != "embeddings"]
    return {model["id"]: model["loaded_context_length"] for model in models if model["state"] == "loaded"}


def _ollama(reply: Json) -> dict[str, int]:
    return {model.get("name") or model["model"]: model["context_length"] for model in reply["models"]}


def _llama(reply: Json) -> dict[str, int]:
    return {reply.get("model_alias") or "default": reply["default_generation_settings"]["n_ctx"]}
