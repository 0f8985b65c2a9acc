"""Three agents on mem0, before and after Ambit. The models are scripted, so it needs no key.

Warren and Qin save opposite views, and Tony asks for the best match. The same team then works for
another project. Run it with: python examples/mem0_team.py
"""

import json
import os
import re
import tempfile

os.environ["MEM0_TELEMETRY"] = "False"

from mem0 import Memory
from mem0.embeddings.base import EmbeddingBase
from mem0.llms.base import LLMBase

from agentambit import Workspace, acting_as
from agentambit_mem0 import AmbitMem0

VIEWS = {"warren": "BTC looks bullish", "qin": "BTC looks neutral"}


class Extractor(LLMBase):
    """Stands in for mem0's model: the last view in its prompt is worth remembering."""

    def generate_response(self, messages, **options):
        view = re.findall(r"BTC looks \w+", messages[-1]["content"])[-1]
        return json.dumps({"memory": [{"text": view}]})


class Topics(EmbeddingBase):
    def embed(self, text, memory_action=None):
        return [float("BTC" in text), float("bullish" in text)]


def new_memory(folder):
    vectors = {"path": f"{folder}/vectors", "embedding_model_dims": 2}
    unused = {"config": {"api_key": "none"}}
    memory = Memory.from_config(
        {
            "llm": unused,
            "embedder": unused,
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.llm, memory.embedding_model = Extractor(), Topics()
    return memory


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
