"""Three agents on mem0, before and after Ambit. The models are scripted, so it needs no key.

Warren and Qin save opposite views, and Tony asks for the best match. The same team then works for
another project. Run it with: python examples/mem0_team.py
"""

import json
import os
import re
import tempfile

os.environ["MEM0_TELEMETRY"] = "False"

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import SimpleChatModel
from mem0 import Memory

from agentambit import Workspace, acting_as
from agentambit_mem0 import AmbitMem0

VIEWS = {"warren": "BTC looks bullish", "qin": "BTC looks neutral"}


class Extractor(SimpleChatModel):
    """Stands in for mem0's model: the last view in its prompt is worth remembering."""

    @property
    def _llm_type(self):
        return "scripted"

    def _call(self, messages, *args, **options):
        view = re.findall(r"BTC looks \w+", messages[-1].content)[-1]
        return json.dumps({"memory": [{"text": view}]})


class Topics(Embeddings):
    def embed_query(self, text):
        return [float("BTC" in text), float("bullish" in text)]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def new_memory(folder):
    vectors = {"path": f"{folder}/vectors", "embedding_model_dims": 2}
    return Memory.from_config(
        {
            "llm": {"provider": "langchain", "config": {"model": Extractor()}},
            "embedder": {"provider": "langchain", "config": {"model": Topics()}},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": f"{folder}/history.db",
        }
    )


def tonys_prompt(memory):
    found = memory.search("BTC", filters={"user_id": "ann"}, top_k=1)
    return "\n".join(f"- {m['memory']}" for m in found["results"]) or "(no memories)"


def work(memory):
    with acting_as(project_id="alpha"):
        for agent, view in VIEWS.items():
            memory.add(view, user_id="ann", agent_id=agent)
        print(f"Tony's prompt in alpha:\n{tonys_prompt(memory)}")
    with acting_as(project_id="beta"):
        print(f"Tony's prompt in beta:\n{tonys_prompt(memory)}")


def main():
    with tempfile.TemporaryDirectory() as before, tempfile.TemporaryDirectory() as after:
        print("== mem0 alone")
        work(new_memory(before))
        print("== Behind Ambit")
        with Workspace.init(after) as ws:
            # A real app passes a model as the judge, or installs agentambit[meaning].
            work(AmbitMem0(new_memory(after), ws, judge=lambda earlier, new: earlier != new))
            print("Recorded:", ", ".join(violation.type for violation in ws.violations()))


if __name__ == "__main__":
    main()
