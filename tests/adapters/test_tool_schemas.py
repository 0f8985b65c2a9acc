"""What each framework's real provider client sends for our tools, against that provider's rules.

The stand-in's model then calls the tools with arguments that fit the schemas as they were sent.
"""

import asyncio
import json
from functools import partial

import pytest
from jsonschema import Draft202012Validator

from agentambit.documents import FILE_TOOLS, SHELL_TOOL
from agentambit.knowledge import KNOWLEDGE_TOOLS, Knowledge
from agentambit.tools import MEMORY_TOOLS
from tests.support import schema_rules as rules
from tests.support.mcp import over_stdio
from tests.support.providers import provider

NAMES = [tool.name for tool in (*MEMORY_TOOLS, *KNOWLEDGE_TOOLS, *FILE_TOOLS)]
STORED = {"code": "42", "word": "true", "count": 42, "order": {"legs": [1.5, None], "id": 2**64}}


def passed(value):
    is_json = not isinstance(value, str)
    return {"value": json.dumps(value) if is_json else value, "is_json": is_json}


FACTS = [{"name": name, **passed(value)} for name, value in STORED.items()]
CALLS = [
    *(("ambit_set", {"path": f"desk/{key}", **passed(value)}) for key, value in STORED.items()),
    ("store_entity", {"name": "Acme", "kind": "company", "properties": FACTS}),
    ("ambit_append_file", {"path": "notes.md", "text": "42\n"}),
]
UNOFFERED = [
    ("ambit_set", {"path": "desk/plain", "value": {"legs": ["1", 2]}}),
    ("store_entity", {"name": "Acme", "properties": {"vans": 3}}),
]
"""Plain JSON, which the schemas do not offer and programs may still send."""


def tools_of(package, ws):
    files = package.memory_tools(ws, tools=[*FILE_TOOLS, SHELL_TOOL])
    return [*package.memory_tools(ws, namespace="desk"), *package.knowledge_tools(ws), *files]


def langchain(model, ws, url, **options):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call

    import agentambit_langchain

    @wrap_model_call
    def configured(request, handler):
        return handler(request.override(model_settings=options))

    tools = tools_of(agentambit_langchain, ws)
    agent = create_agent(model(url), tools, middleware=[configured], name="pia")
    agent.invoke({"messages": [("user", "Take notes.")]})


def chat_openai(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="gpt-4o", base_url=url, api_key="test")


def chat_anthropic(url):
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model="claude-sonnet-4-5", base_url=url, api_key="test")


def chat_gemini(url):
    from langchain_google_genai import ChatGoogleGenerativeAI

    return ChatGoogleGenerativeAI(model="gemini-2.5-flash", base_url=url, api_key="test")


def crewai(model, ws, url):
    from crewai import LLM, Agent, Crew, Task

    import agentambit_crewai

    where = {"base_url": url}
    if model.startswith("gemini"):
        where = {"client_params": {"http_options": where}}
    llm, tools = LLM(model=model, api_key="test", **where), tools_of(agentambit_crewai, ws)
    agent = Agent(role="pia", goal="Take notes", backstory="A clerk", llm=llm, tools=tools)
    task = Task(description="Take notes.", expected_output="A word", agent=agent)
    Crew(agents=[agent], tasks=[task]).kickoff()


def autogen(ws, url):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    import agentambit_autogen

    async def run():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=url, api_key="test")
        tools = tools_of(agentambit_autogen, ws)
        await AssistantAgent("pia", client, tools=tools, max_tool_iterations=9).run(task="Notes.")
        await client.close()

    asyncio.run(run())


def adk(ws, url):
    from google.adk.agents import LlmAgent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner

    import agentambit_adk

    model = Gemini(model="gemini-2.5-flash", base_url=url)
    agent = LlmAgent(name="pia", model=model, tools=tools_of(agentambit_adk, ws))
    asyncio.run(InMemoryRunner(agent).run_debug("Take notes.", user_id="default", quiet=True))


def pydantic_ai(ws, url):
    from pydantic_ai import Agent
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    import agentambit_pydantic_ai

    model = GoogleModel("gemini-2.5-flash", provider=GoogleProvider(api_key="test", base_url=url))
    agent = Agent(model, name="pia", tools=tools_of(agentambit_pydantic_ai, ws))
    asyncio.run(agent.run("Take notes."))


CLIENTS = {
    "langchain-openai": (partial(langchain, chat_openai), "openai"),
    "langchain-openai-strict": (partial(langchain, chat_openai, strict=True), "openai strict"),
    "langchain-anthropic": (partial(langchain, chat_anthropic), "anthropic"),
    "langchain-anthropic-strict": (
        partial(langchain, chat_anthropic, strict=True),
        "anthropic strict",
    ),
    "langchain-gemini": (partial(langchain, chat_gemini), "gemini"),
    "crewai-openai": (partial(crewai, "openai/gpt-4o"), "openai strict"),
    "crewai-anthropic": (partial(crewai, "anthropic/claude-sonnet-4-5"), "anthropic strict"),
    "crewai-gemini": (partial(crewai, "gemini/gemini-2.5-flash"), "gemini-json"),
    "autogen-openai": (autogen, "openai"),
    "adk-gemini": (adk, "gemini-json"),
    "pydantic-ai-gemini": (pydantic_ai, "gemini-json"),
}


def declared(request):
    """Each tool in a request: its name, its schema and the rules that apply to it."""
    for tool in request["tools"]:
        for each in tool.get("functionDeclarations", ()):
            whole = each.get("parametersJsonSchema") or each.get("parameters_json_schema")
            yield each["name"], whole or each["parameters"], "gemini-json" if whole else "gemini"
        if each := tool.get("function"):
            yield each["name"], each["parameters"], "openai" + " strict" * bool(each.get("strict"))
        if "input_schema" in tool:
            yield tool["name"], tool["input_schema"], "anthropic" + " strict" * ("strict" in tool)


def faults(name, schema, dialect):
    if dialect.startswith("gemini"):
        return list(rules.gemini(name, schema, dialect))
    vendor, _, strict = dialect.partition(" ")
    return [
        *rules.json_schema(name, schema),
        *(rules.strict(name, schema, vendor) if strict else ()),
    ]


def check_calls_fit(schemas):
    for name, arguments in CALLS:
        schema = json.dumps(schemas[name])
        for kind in ("OBJECT", "ARRAY", "STRING", "BOOLEAN"):  # as Gemini spells them
            schema = schema.replace(f'"{kind}"', f'"{kind.lower()}"')
        Draft202012Validator(json.loads(schema)).validate(arguments)


def check_stored(ws):
    reader = ws.agent("tony")
    assert reader.get("docs/notes.md") == "42\n" and ws.config.namespaces["docs"].merge
    assert repr({key: reader.get(f"desk/{key}") for key in STORED}) == repr(STORED)
    [acme] = Knowledge(reader, "knowledge").recall("Acme").entities
    assert repr({key: acme.properties[key] for key in STORED}) == repr(STORED)
    assert (reader.get("desk/plain"), acme.properties["vans"]) == ({"legs": ["1", 2]}, 3)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_provider_accepts_the_tools_and_its_model_can_store_any_value(
    client, file_ws, monkeypatch, tmp_path
):
    if client == "langchain-openai-strict":
        pytest.importorskip("langchain_core", "1.9", "older versions leave nested fields optional")
    monkeypatch.setenv("GOOGLE_API_KEY", "test")
    for name in ("HOME", "XDG_DATA_HOME", "CREWAI_STORAGE_DIR"):  # CrewAI writes there
        monkeypatch.setenv(name, str(tmp_path / name))
    run, dialect = CLIENTS[client]
    with provider(CALLS + UNOFFERED) as (url, requests):
        run(file_ws, url)
    tools = list(declared(requests[0]))
    names = [*NAMES, SHELL_TOOL.name]
    assert [(name, sent) for name, _, sent in tools] == [(name, dialect) for name in names]
    assert [fault for tool in tools for fault in faults(*tool)] == []
    check_calls_fit({name: schema for name, schema, _ in tools})
    check_stored(file_ws)


async def test_an_mcp_host_can_pass_the_tools_to_any_provider(file_ws):
    file_ws.declare("desk", policy="shared")
    async with over_stdio("--workspace", file_ws.location, "--agent", "pia") as host:
        listed = (await host.session.list_tools()).model_dump(by_alias=True)["tools"]
        for name, arguments in CALLS + UNOFFERED:
            await host.call(name, **arguments)
    schemas = {tool["name"]: tool["inputSchema"] for tool in listed}
    assert list(schemas) == NAMES
    for dialect in ("openai", "anthropic strict", "gemini-json"):
        assert [fault for tool in schemas.items() for fault in faults(*tool, dialect)] == []
    check_calls_fit(schemas)
    check_stored(file_ws)


@pytest.mark.parametrize(
    ("value", "dialect", "fault"),
    [
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "openai", "must have items"),
        ({"type": "array", "items": {}}, "openai strict", "has no type"),
        ({"type": "string", "default": ""}, "openai strict", "not supported"),
        ({"type": "number", "minimum": 0}, "anthropic strict", "not supported"),
        ({"type": "object"}, "gemini", "must have properties"),
    ],
)
def test_the_rules_refuse_what_providers_refuse(value, dialect, fault):
    schema = {"type": "object", "properties": {"value": value}, "required": ["value"]}
    assert any(fault in each for each in faults("tool", schema, dialect))
