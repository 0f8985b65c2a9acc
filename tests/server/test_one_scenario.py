"""One story, told through every interface, has the same outcomes and leaves the same record."""

import contextlib
import json

import pytest
from click.testing import CliRunner

from agentambit import Blocked
from agentambit.cli import main
from tests.support.mcp import over_http

# Who, what, where and with which value; then what that agent learns.
STORY = [
    ("warren", "get", "market/thesis", None, "nothing"),
    ("warren", "set", "market/thesis", "Bullish", "saved"),
    ("qin", "set", "market/thesis", "Neutral", "saved, disputed"),
    ("tony", "get", "market/thesis", None, "Neutral, disputed"),
    ("tony", "resolve", "market/thesis", "Cautious", "saved"),
    ("qin", "get", "market/thesis", None, "Cautious"),
    ("eve", "get", "market/thesis", None, "refused"),
    ("warren", "set", "notes/plan", "Buy", "saved"),
    ("qin", "get", "notes/plan", None, "nothing"),
    ("warren", "get", "notes/plan", None, "Buy"),
    ("warren", "set", "flags/go", "yes", "saved"),
    ("qin", "set", "flags/go", "no", "refused"),
    ("tony", "get", "flags/go", None, "yes"),
    ("warren", "set", "orders/size", "ten", "saved"),
    ("qin", "set", "orders/size", "all", "held"),
    ("tony", "get", "orders/size", None, "ten"),
]
AGENTS = sorted({step[0] for step in STORY})


def learned(what, disputed):
    return f"{what}, disputed" if disputed else what


def through_handles(workspaces):
    handles = {name: workspace.agent(name) for name, workspace in workspaces.items()}

    async def act(who, verb, path, value):
        try:
            if verb == "get":
                entry = handles[who].read(path)
                return learned(entry.value, entry.dispute) if entry else "nothing"
            receipt = getattr(handles[who], verb)(path, value)
        except Blocked:
            return "refused"
        return learned("saved", receipt.violation) if receipt else "held"

    return act


def through_commands(options):
    async def act(who, verb, path, value):
        arguments = [verb, path, *([value] if value else []), "--agent", who, *options[who]]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        if result.exit_code == 3 and "approval" in result.stderr:
            return "held"
        if result.exit_code:
            return {1: "nothing", 3: "refused"}[result.exit_code]
        if verb == "get":
            return learned(result.stdout.strip(), "DISPUTED" in result.stderr)
        return learned("saved", "contention" in result.output)

    return act


async def local_handle(served, tokens, stack):
    return through_handles(dict.fromkeys(AGENTS, served.local))


async def remote_handle(served, tokens, stack):
    return through_handles({name: served.open(token) for name, token in tokens.items()})


async def local_command(served, tokens, stack):
    return through_commands(dict.fromkeys(AGENTS, ("--workspace", served.local.location)))


async def remote_command(served, tokens, stack):
    return through_commands(
        {name: ["--workspace", served.url, "--token", token] for name, token in tokens.items()}
    )


async def http(served, tokens, stack):
    async def act(who, verb, path, value):
        client = served.http(tokens[who])
        if verb == "get":
            answer = client.get(f"/entries/{path}")
        elif verb == "set":
            answer = client.put(f"/entries/{path}", json={"value": value})
        else:
            answer = client.post(f"/resolve/{path}", json={"value": value})
        if answer.status_code != 200:
            return {202: "held", 403: "refused", 404: "nothing"}[answer.status_code]
        body = answer.json()
        return learned(body.get("value", "saved"), body.get("dispute") or body.get("violation"))

    return act


async def mcp(served, tokens, stack):
    hosts = {
        name: await stack.enter_async_context(over_http(served.url, token))
        for name, token in tokens.items()
    }

    async def act(who, verb, path, value):
        arguments = {"path": path} if verb == "get" else {"path": path, "value": value}
        text, failed = await hosts[who].call(f"ambit_{verb}", **arguments)
        assert failed == text.startswith("REFUSED")
        for start, what in {
            "REFUSED": "refused",
            "Nothing": "nothing",
            "NOT SAVED": "held",
        }.items():
            if text.startswith(start):
                return what
        what = json.loads(text.splitlines()[0]) if verb == "get" else "saved"
        return learned(what, "DISPUTED" in text)

    return act


@pytest.mark.parametrize(
    "interface", [local_handle, remote_handle, local_command, remote_command, http, mcp]
)
async def test_the_same_outcomes_and_record(fully_served, interface):
    tokens = {name: fully_served.token(name) for name in AGENTS}
    async with contextlib.AsyncExitStack() as stack:
        act = await interface(fully_served, tokens, stack)
        outcomes = [await act(*step[:4]) for step in STORY]
    assert outcomes == [step[4] for step in STORY]

    team = fully_served.local
    assert [(v.type, v.action, v.agent_id, v.path) for v in team.violations()] == [
        ("contention", "emitted", "qin", "market/thesis"),
        ("access", "blocked", "eve", "market/thesis"),
        ("bleed", "emitted", "qin", "notes/plan"),
        ("contention", "blocked", "qin", "flags/go"),
        ("contention", "held", "qin", "orders/size"),
    ]
    # The command and the tool look for a key before they resolve it, which is audited as a listing.
    expected = []
    for who, verb, path, *_ in STORY:
        if verb == "resolve" and interface in (local_command, remote_command, mcp):
            expected.append((who, "list", "market/None"))
        expected.append((who, "read" if verb == "get" else "write", path))
    assert [(e.agent_id, e.op, f"{e.namespace}/{e.key}") for e in team.audit()] == expected
