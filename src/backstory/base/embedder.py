"""Turns text into unit vectors, with an ONNX model or another server's `/v1/embeddings`."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.base.errors import Cancelled, ModelError, Unreachable, explain
from backstory.base.files import expanded, read_bytes
from backstory.base.settings import Settings, base_url

Floats = NDArray[np.float32]
MAX_TOKENS = 256
MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
PREFIXES = {
    "nomic": ("search_query: ", "search_document: "),
    "e5-": ("query: ", "passage: "),
    "embeddinggemma": ("task: search result | query: ", "title: none | text: "),
}
UNRELATED = (
    "The ferry to the island leaves twice a day.",
    "My tax return is due next month.",
    "Whisk the eggs before adding the flour.",
    "This function returns a sorted list.",
    "She scored in the last minute of the match.",
    "Why does my knee ache after sleeping?",
    "The senate rejected the treaty.",
    "A cello has four strings.",
)


class Embedder(ABC):
    def __init__(self, model: str, origin: str, prefixes: Sequence[str]) -> None:
        known = next((pair for family, pair in PREFIXES.items() if family in model.lower()), ("", ""))
        self.model = model
        self._query_prefix, self._passage_prefix = (*(prefixes or known), "")[:2]
        self.name = f"{origin} {model} {self._passage_prefix}".strip()
        """Vectors made under another name cannot be compared with ours."""
        self._ahead = ThreadPoolExecutor(1, "query")
        self._begun: tuple[str, Future[Floats]] | None = None

    def ready(self) -> bool:
        """False while `fetch` would have to download."""
        return True

    def fetch(self) -> None:  # noqa: B027 (a server has nothing to download)
        pass

    def load(self) -> None:  # noqa: B027
        """Do now what the first text would otherwise wait for."""

    def begin(self, text: str) -> None:
        """Start on a query that is about to be asked for."""
        if not (begun := self._begun) or (begun[0] != text and begun[1].done()):
            self._begun = text, self._ahead.submit(self.queries, [text])

    def query(self, text: str) -> Floats:
        if (begun := self._begun) and begun[0] == text:
            self._begun = None
            if not begun[1].cancel():  # The other thread may not have started on it, and after a fork never will.
                return begun[1].result().ravel()
        return self.queries([text]).ravel()

    def queries(self, texts: Sequence[str]) -> Floats:
        return unit(self._embed([self._query_prefix + text for text in texts], patient=False))

    def passages(self, texts: Sequence[str]) -> Floats:
        return unit(self._embed([self._passage_prefix + text for text in texts], patient=True))

    def floor(self) -> float:
        """The cosine of unrelated texts: near 0 for some models and near 0.8 for others."""
        cosines = self.queries(UNRELATED) @ self.passages(UNRELATED).T
        return min(0.95, float(cosines[~np.eye(len(UNRELATED), dtype=bool)].mean()))

    @abstractmethod
    def _embed(self, texts: list[str], patient: bool) -> Floats: ...


class OnnxEmbedder(Embedder):
    def __init__(self, model: str, prefixes: Sequence[str]) -> None:
        super().__init__(model, "", prefixes)
        self._loading = threading.Lock()
        self._files: tuple[str, str] | None = None

    def ready(self) -> bool:
        self._files = self._files or self._find(download=False)
        return self._files is not None

    def fetch(self) -> None:
        if not self.ready():
            self._files = self._find(download=True)
        if not self._files:
            raise Unreachable(f"The embedder {self.model} could not be fetched, or has no ONNX file and tokenizer.")

    def _find(self, download: bool) -> tuple[str, str] | None:
        tokenizer = self._file("tokenizer.json", download)
        weights = tokenizer and next(filter(None, (self._file(name, download) for name in MODEL_FILES)), None)
        return (weights, tokenizer) if weights and tokenizer else None

    def _file(self, name: str, download: bool) -> str | None:
        folder = expanded(self.model)
        if folder.is_dir() or not download:
            path = (folder if folder.is_dir() else _snapshot(self.model)) / name
            return str(path) if path.exists() else None
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        try:
            return hf_hub_download(self.model, name)
        except EntryNotFoundError:
            return None
        except Exception as error:
            raise Unreachable(f"The embedder {self.model} could not be fetched: {explain(error)}") from error

    @cached_property
    def _runtime(self) -> tuple[Any, Any, set[str]]:
        import onnxruntime
        import tokenizers

        assert self._files
        options = onnxruntime.SessionOptions()
        # One text a thread is nearly twice as fast as all threads on one text, and idle threads do not spin.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self._files[0], options, providers=["CPUExecutionProvider"])
        tokenizer = tokenizers.Tokenizer.from_file(self._files[1])
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
        return session, tokenizer.compile(), {given.name for given in session.get_inputs()}

    def load(self) -> None:
        with self._loading:
            self.fetch()
            _ = self._runtime

    def _embed(self, texts: list[str], patient: bool) -> Floats:
        self.load()
        if len(texts) < 16:
            return np.array([self._embed_one(text) for text in texts])
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            try:
                vectors = pool.map(self._embed_one, texts)
            except RuntimeError as error:  # Python takes on no more work once the program is ending.
                raise Cancelled(str(error)) from error
            return np.stack(list(vectors))

    def _embed_one(self, text: str) -> Floats:
        """A quantized model scales each batch as a whole, so only a text on its own always gets the same vector."""
        session, tokenizer, wanted = self._runtime
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = session.run(None, {name: inputs[name] for name in wanted})[0][0]
        vector: Floats = output.sum(axis=0) if output.ndim == 2 else output
        return vector


def _snapshot(repository: str) -> Path:
    """Its folder in Hugging Face's cache. The library's own look-up is slow to import, and may call the network."""
    from huggingface_hub.constants import HF_HUB_CACHE

    entry = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    return entry / "snapshots" / (read_bytes(entry / "refs" / "main") or b"").decode().strip()


class RemoteEmbedder(Embedder):
    def __init__(self, model: str, url: str, key: str, prefixes: Sequence[str]) -> None:
        import httpx2 as httpx

        from backstory.base.model import client_options

        super().__init__(model, base_url(url), prefixes)
        self._url = f"{base_url(url)}/embeddings"
        self._client = httpx.Client(**client_options(), headers={"authorization": f"Bearer {key}"} if key else {})

    def _embed(self, texts: list[str], patient: bool) -> Floats:
        batches = (self._post(texts[start : start + 32], 120 if patient else 3) for start in range(0, len(texts), 32))
        return np.concatenate(list(batches))

    def _post(self, texts: list[str], timeout: float) -> Floats:
        import httpx2 as httpx

        try:
            response = self._client.post(self._url, json={"model": self.model, "input": texts}, timeout=timeout)
            rows = sorted(response.raise_for_status().json()["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], np.float32).reshape(len(texts), -1)
            return np.asarray_chkfinite(vectors)
        except httpx.TransportError as error:
            raise Unreachable(f"The embedder at {self._url} does not answer: {explain(error)}") from error
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise ModelError(f"The embedder at {self._url} refused: {explain(error)}") from error


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    scaled: Floats = vectors / np.maximum(lengths, 1e-9)[..., None]
    return scaled


def embedder_for(settings: Settings) -> Embedder | None:
    return _shared(settings.embedder, settings.embedder_url, _key(settings), settings.embedder_prefixes)


def _key(settings: Settings) -> str:
    """The model server's key is shown to no other server."""
    if settings.embedder_key or not (settings.embedder_url and settings.upstream_key):
        return settings.embedder_key
    model_servers = [settings.upstream] if settings.upstream else settings.discover
    return settings.upstream_key if _origin(settings.embedder_url) in map(_origin, model_servers) else ""


def _origin(url: str) -> list[str]:
    return base_url(url).lower().replace("//localhost:", "//127.0.0.1:").split("/")[:3]


@cache
def _shared(model: str, url: str, key: str, prefixes: tuple[str, ...]) -> Embedder | None:
    """All profiles use one copy of a model."""
    if model.lower() in ("", "none"):
        return None
    return RemoteEmbedder(model, url, key, prefixes) if url else OnnxEmbedder(model, prefixes)
