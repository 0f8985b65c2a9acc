"""The real mem0 on a local Qdrant, with a scripted model and embedder."""

import json
import os
import re
import tempfile
from pathlib import Path

os.environ.setdefault("MEM0_DIR", tempfile.mkdtemp(prefix="mem0-"))

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import SimpleChatModel
from mem0 import Memory

WORDS = "btc", "gold", "tea", "coffee", "oslo"


class Words(Embeddings):
    """Texts are alike if they name the same things, and are never so unlike as to be left out."""

    def __init__(self):
        self.asked = []

    def embed_query(self, text):
        self.asked.append(text)
        return [*(float(word in text.lower()) for word in WORDS), 0.6]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


class Extractor(SimpleChatModel):
    """Makes a memory of each `{...}` in the new messages."""

    prompts: list[str] = []

    @property
    def _llm_type(self):
        return "scripted"

    def _call(self, messages, *args, **options):
        self.prompts.append(prompt := messages[-1].content)
        new = prompt.partition("## New Messages")[2].partition("\n## ")[0]
        return json.dumps({"memory": [{"text": each} for each in re.findall("{(.*?)}", new)]})


def config(folder=None):
    """With no folder, nothing is kept on disk."""
    store = {"path": str(Path(folder, "vectors")) if folder else ":memory:"}
    return {
        "llm": {"provider": "langchain", "config": {"model": Extractor()}},
        "embedder": {"provider": "langchain", "config": {"model": Words()}},
        "vector_store": {
            "provider": "qdrant",
            "config": store | {"embedding_model_dims": len(WORDS) + 1},
        },
        "history_db_path": str(Path(folder, "history.db")) if folder else ":memory:",
    }


def stock(folder=None, kind=Memory):
    return kind.from_config(config(folder))


def prompts(memory):
    return memory.llm.langchain_model.prompts


def embedded(memory):
    return memory.embedding_model.langchain_model.asked


def texts(answer):
    return sorted(each["memory"] for each in answer["results"])


def contents(memory):
    """Everything that a bare memory holds."""
    points = [
        sorted((point.id, json.dumps(point.payload)) for point in store.list(top_k=10_000)[0])
        for store in (memory.vector_store, memory.entity_store)
    ]
    query = memory.db.connection.execute
    return [*points, *(list(query(f"SELECT * FROM {name}")) for name in ("history", "messages"))]
