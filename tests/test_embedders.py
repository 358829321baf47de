import shutil
import threading
from contextlib import ExitStack

import pytest
from huggingface_hub import hf_hub_download
from scripted import Model, eventually

from backstory import Memory

TOPICS = [("dog", "labrador", "hound"), ("tax", "levy"), ("boat", "ferry")]


class Embeddings:
    """Knows a few synonyms."""

    def __init__(self, model):
        self.texts, self.size, self.refuses, self.open = [], 5, "poison", threading.Event()
        self.open.set()
        model.pages["/v1/embeddings"] = self

    def __call__(self, body):
        assert self.open.wait(20)
        self.texts += body["input"]
        if any(self.refuses in text for text in body["input"]):
            return 400, {"error": "too long"}
        return {"data": [{"index": i, "embedding": self.vector(text)} for i, text in enumerate(body["input"])]}

    def vector(self, text):
        known = [float(any(word in text for word in topic)) for topic in TOPICS]
        rest = [0.0] * (self.size - 3)
        rest[len(text) % len(rest)] = 0.0 if any(known) else 1.0
        return known + rest


@pytest.fixture
def embeddings(model, memory):
    memory.home.configure({"embedder": "text-embedding-nomic-embed-text-v1.5", "embedder_url": model.url})
    return Embeddings(model)


@pytest.fixture
def stored_chats(archive):
    archive("dog", "My labrador snores.")
    archive("rest", *(f"Filler number {number}." for number in range(20)))


def found(memory, query):
    return [hit.id for hit in memory.search(query)]


def test_a_server_embeds_with_its_models_prefixes_and_size(memory, embeddings, stored_chats):
    assert found(memory, "hound") == ["chat:dog#1"]
    assert {"search_document: My labrador snores.", "search_query: hound"} <= set(embeddings.texts)


def test_changing_the_embedder_embeds_again_while_keywords_serve(memory, embeddings, stored_chats):
    for name, size in [("eight", 8), ("twelve", 12), ("another twelve", 12)]:
        embeddings.size, embeddings.texts = size, []
        embeddings.open.clear()
        memory.home.configure({"embedder": name})
        assert (found(memory, "labrador"), found(memory, "hound")) == (["chat:dog#1"], [])
        embeddings.open.set()
        assert eventually(lambda: found(memory, "hound"))
        assert "My labrador snores." in embeddings.texts


def test_another_model_under_the_same_name_is_noticed(memory, embeddings, stored_chats):
    embeddings.size = 9
    assert eventually(lambda: found(memory, "hound"))


def test_keywords_serve_while_the_embedder_is_unreachable(memory, model, embeddings, stored_chats, archive):
    model.stop()
    archive("boat", "My ferry was late.")
    assert "ferry was late" in memory.recall("Was my ferry late?").text
    assert "keyword search serves" in memory.status().faults[0]


def test_a_text_that_is_always_refused_holds_up_no_other(memory, embeddings, archive):
    archive("c", "Some poison.", "My labrador snores.")
    asked = len(embeddings.texts)
    memory.catch_up()
    assert len(embeddings.texts) == asked
    assert (found(memory, "hound"), found(memory, "snores")) == (["chat:c#2"], ["chat:c#2"])


def test_a_new_process_embeds_nothing_but_the_question(home, embeddings, stored_chats):
    embeddings.texts.clear()
    with Memory(home) as memory:
        assert "snores" in memory.recall("Does my labrador snore?").text
    assert embeddings.texts == ["search_query: Does my labrador snore?"]


def test_a_folder_with_an_onnx_model_is_an_embedder(memory, archive, tmp_path):
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_files_only=True), tmp_path)
    memory.home.configure({"embedder": str(tmp_path)})
    archive("dog", "My labrador snores.")
    assert found(memory, "noisy sleeping dog") == ["chat:dog#1"]


def test_keywords_serve_while_the_model_is_missing(memory, archive, tmp_path):
    memory.home.configure({"embedder": str(tmp_path)})
    archive("dog", "My labrador snores.")
    assert found(memory, "labrador") == ["chat:dog#1"]
    assert "could not be fetched" in memory.status().faults[0]


@pytest.mark.parametrize(
    ("elsewhere", "key", "sent"), [(False, "", "Bearer ours"), (True, "", None), (True, "theirs", "Bearer theirs")]
)
def test_the_model_servers_key_goes_to_no_other_server(memory, model, elsewhere, key, sent):
    with ExitStack() as stack:
        stack.callback((other := Model()).stop)
        server = other if elsewhere else model
        Embeddings(server)
        memory.home.configure(
            {"embedder": "e", "embedder_url": server.url, "upstream_key": "ours", "embedder_key": key}
        )
        memory.remember("User pet: labrador")
        assert memory.search("hound")
        assert {headers["authorization"] for headers in server.headers} == {sent}
