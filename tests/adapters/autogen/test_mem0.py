"""Real mem0 and Chroma memories, on a scripted model and embedder."""

import json
import os
import re
import tempfile

import pytest

os.environ.setdefault("MEM0_DIR", tempfile.mkdtemp(prefix="mem0-"))
os.environ.update(MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False")

from autogen_ext.memory.chromadb import (
    ChromaDBVectorMemory,
    CustomEmbeddingFunctionConfig,
    PersistentChromaDBVectorMemoryConfig,
)
from autogen_ext.memory.mem0 import Mem0Memory
from chromadb import EmbeddingFunction
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import SimpleChatModel

from agentambit import acting_as
from agentambit.adapting import tag_of
from agentambit_autogen import AmbitMemory, attach
from tests.adapters.autogen.scripted import MEMORY, agent, recalled, sets, team, text

WORDS = "tea", "coffee", "oslo", "lima"


class Words(Embeddings):
    def __init__(self):
        self.asked = []

    def embed_query(self, text):
        self.asked.append(text)
        return [*(float(word in text.lower()) for word in WORDS), 1.0]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


class Extractor(SimpleChatModel):
    """Makes a fact of each `<...>` that it has not met before."""

    prompts: list[str] = []

    @property
    def _llm_type(self):
        return "scripted"

    def _call(self, messages, *args, **options):
        earlier = "".join(self.prompts)
        self.prompts.append(messages[-1].content)
        found = dict.fromkeys(re.findall("<(fact [^>]*)>", self.prompts[-1]))
        return json.dumps({"memory": [{"text": each} for each in found if each not in earlier]})


@pytest.fixture
def mem0(tmp_path):
    store = {"path": str(tmp_path / "vectors"), "embedding_model_dims": len(WORDS) + 1}
    config = {
        "llm": {"provider": "langchain", "config": {"model": Extractor()}},
        "embedder": {"provider": "langchain", "config": {"model": Words()}},
        "vector_store": {"provider": "qdrant", "config": store},
        "history_db_path": str(tmp_path / "history.db"),
    }
    memory = Mem0Memory("shop", is_cloud=False, config=config)
    yield memory
    memory._client.vector_store.client.close()


def prompts(mem0):
    return mem0._client.llm.langchain_model.prompts


def facts(mem0):
    return {each.payload["data"]: each.id for each in mem0._client.vector_store.list()[0]}


def stored(ws, user):
    return [entry.value for entry in ws.agent("pia", user_id=user).entries(MEMORY)]


async def fill(memory, **notes):
    for user, note in notes.items():
        with acting_as(user_id=user):
            await memory.add(text(note))


async def test_one_users_facts_never_reach_the_extraction_of_anothers(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await fill(memory, ann="<fact ANN-1 tea>", bob="<fact BOB-1 tea>")
    await fill(memory, ann="<fact ANN-2 Oslo>")
    _, bobs, anns = prompts(mem0)
    assert "ANN" not in bobs and "BOB" not in anns and "ANN-1" in anns
    asked = mem0._client.embedding_model.langchain_model.asked
    with acting_as(user_id="ann"):
        assert await recalled(memory, "tea?") == ["<fact ANN-1 tea>", "<fact ANN-2 Oslo>"]
    assert asked.count("tea?") == 1 and file_ws.violations() == []


async def test_a_user_named_in_metadata_or_filters_is_not_obeyed(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await mem0.add(text("<fact OLD tea>"))
    with acting_as(user_id="bob"):
        await memory.add(text("<fact BOB tea>", user_id="shop"))
        assert await recalled(memory, "tea", filters={"user_id": "shop"}) == ["<fact BOB tea>"]
    assert "OLD" not in prompts(mem0)[-1]


async def test_seeds_reach_mem0_only_under_the_attached_user(file_ws, mem0):
    for user in ("ANN", "BOB"):
        memory = AmbitMemory(workspace=file_ws, wraps=mem0)
        await memory.add(text(f"<fact {user} tea>"))
        pia = await attach(agent("pia", memory=[memory]), file_ws, user_id=user)
        await pia.run(task="tea")
        assert f"{user} tea" in pia.model.prompt
    assert len(prompts(mem0)) == 2 and "ANN" not in prompts(mem0)[1]


async def test_what_mem0_updates_or_deletes_goes_from_ambit(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await fill(memory, ann="<fact tea> and <fact Oslo>", bob="<fact Lima>")
    with acting_as(user_id="ann"):
        mem0._client.update(facts(mem0)["fact tea"], "fact coffee")
        mem0._client.delete(facts(mem0)["fact Oslo"])
        assert await recalled(memory, "coffee") == stored(file_ws, "ann") == ["fact coffee"]
        mem0._client.delete(facts(mem0)["fact coffee"])
        assert await recalled(memory, "coffee") == stored(file_ws, "ann") == []
    assert stored(file_ws, "bob") == ["<fact Lima>"] and file_ws.violations() == []


async def test_a_note_that_mem0_makes_no_fact_of_is_kept(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await fill(memory, ann="hello")
    with acting_as(user_id="ann"):
        assert await recalled(memory, "hello") == []
    assert stored(file_ws, "ann") == ["hello"]


async def test_clear_and_erase_remove_only_that_users_facts(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await fill(memory, ann="<fact tea>", bob="<fact Oslo>", cy="<fact Lima>")
    with acting_as(user_id="ann"):
        await memory.clear()
    assert sorted(facts(mem0)) == ["fact Lima", "fact Oslo"]
    assert file_ws.erase(user_id="bob").wrapped == 1
    assert list(facts(mem0)) == ["fact Lima"]


async def test_older_facts_are_hidden_until_adopted_and_then_followed(file_ws, mem0):
    await mem0.add(text("<fact tea>", owner="ann"))
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    with acting_as(user_id="ann"):
        assert await recalled(memory, "tea") == []
        await memory.adopt(by=lambda each: {"user_id": each.metadata["owner"]})
        assert await recalled(memory, "tea") == ["fact tea"]
        await mem0.clear()
        assert await recalled(memory, "tea") == stored(file_ws, "ann") == []


class ChromaWords(EmbeddingFunction):
    def __init__(self):
        self.words = Words()

    def __call__(self, input):
        return self.words.embed_documents(input)


@pytest.fixture
def chroma(tmp_path):
    embedder = CustomEmbeddingFunctionConfig(function=ChromaWords, params={})
    return ChromaDBVectorMemory(
        PersistentChromaDBVectorMemoryConfig(
            persistence_path=str(tmp_path / "chroma"), embedding_function_config=embedder
        )
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("index", ["mem0", "chroma"])
async def test_a_team_hears_both_views_and_clear_leaves_other_projects(file_ws, request, index):
    memory = AmbitMemory(workspace=file_ws, wraps=request.getfixturevalue(index))
    with acting_as(project_id="beta"):
        await memory.add(text("beta's coffee"), key="drink")
    *analysts, tony = (
        agent(name, *script, memory=[memory], tools=memory.tools())
        for name, *script in [("pia", sets("at", "Oslo")), ("rex", sets("at", "Lima")), ["tony"]]
    )
    with acting_as(project_id="alpha"):
        await team(*analysts, tony).run(task="Where?")
        assert all(each in tony.model.prompt for each in ("NOTE:", "Oslo", "Lima"))
        assert "coffee" not in tony.model.prompt
        await memory.clear()
    assert memory.purge() == 0
    with acting_as(project_id="beta"):
        assert await recalled(memory, "coffee") == ["beta's coffee"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_chroma_embeds_a_query_once_however_crowded_its_hits(file_ws, chroma):
    memory = AmbitMemory(workspace=file_ws, wraps=chroma)
    for project, said in [("alpha", "milk"), *[("beta", f"coffee {n}") for n in range(30)]]:
        with acting_as(project_id=project):
            await memory.add(text(said))
    with acting_as(project_id="alpha"):
        assert await recalled(memory, "any coffee?") == ["milk"]
    assert chroma._collection._embedding_function.words.asked.count("any coffee?") == 1


async def test_erasure_reaches_mem0s_history_and_messages(file_ws, mem0, tmp_path):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    await fill(memory, ann="<fact zqann tea> <fact zqann Oslo>", bob="<fact zqbob>", cy="zqcy")
    mem0._client.delete(facts(mem0)["fact zqann Oslo"])
    with acting_as(user_id="ann"):
        await recalled(memory, "tea")
    assert [file_ws.erase(user_id=user).unreadable for user in ("ann", "cy")] == [[], []]
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert [word in kept for word in (b"zqann", b"zqcy", b"zqbob")] == [False, False, True]
    assert len(mem0._client.db.connection.execute("SELECT * FROM messages").fetchall()) == 1


async def test_facts_that_the_first_release_kept_under_one_id_are_found_and_erased(file_ws, mem0):
    memory = AmbitMemory(workspace=file_ws, wraps=mem0)
    for user in ("ann", "bob"):
        with acting_as(user_id=user):
            await AmbitMemory(workspace=file_ws).add(text(f"{user}'s tea"), key="drink")
        writer = file_ws.agent("app", user_id=user)
        writer.annotate(MEMORY, {"drink": {"mirrored": 1}})
        tag = tag_of(MEMORY, writer.membership(MEMORY)[0])
        labels = {"ambit_path": f"{MEMORY}/drink", "ambit_tag": tag, "ambit_version": 1}
        await mem0.add(text(f"<fact {user} tea>", **labels))
    with acting_as(user_id="ann"):
        assert await recalled(memory, "tea") == ["ann's tea"]
    file_ws.erase(user_id="ann")
    assert list(facts(mem0)) == ["fact bob tea"]
    assert "ann" not in "".join(mem0._client.db.connection.iterdump())
