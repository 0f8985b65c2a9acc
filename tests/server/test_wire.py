"""`POST /run` trusts nothing that it is sent."""

import copy
import json
from datetime import UTC, datetime

import msgspec
import pytest

from agentambit import Filter, InvalidInput, ViolationType
from agentambit.client import wire
from agentambit.engine import REQUEST_TYPES
from agentambit.model import Address
from agentambit.model import requests as ask
from agentambit.model.values import encode
from tests.support.server import serving_quickly

WARREN = ask.Caller("warren", "run", "alpha")
WRITE = {"caller": {"agent_id": "warren"}, "path": "market/a", "value": 1}


def commit(**changes):
    return {"do": "commit", "writes": [WRITE | changes]}


def test_every_request_has_a_codec():
    assert all(wire.reply_decoder(kind) for kind in REQUEST_TYPES)


def test_a_raw_value_is_stored_in_its_one_spelling(served):
    spelled = b'{\n "a" :\r\n [1 ,\t2],\n"b": "\\u0041" }'
    body = json.dumps(commit(value="HERE")).encode().replace(b'"HERE"', spelled)
    assert served.http().post("/run", content=body).status_code == 200
    found = served.local.runner.run(ask.Read(WARREN, "market/a"))
    assert bytes(found.record.head.value) == b'{"a":[1,2],"b":"A"}'


@pytest.mark.parametrize(
    "raw",
    [b"1e999", b'"\\ud800"', b'"\xff"', b"9" * 5000, b"[" * 101 + b"]" * 101, b"[" * 50_000],
    ids=lambda raw: repr(raw[:8]),
)
def test_a_raw_value_that_no_handle_could_send_is_refused(served, raw):
    body = json.dumps(commit(value="HERE")).encode().replace(b'"HERE"', raw)
    assert served.http().post("/run", content=body).status_code == 400
    assert served.local.audit() == []


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (commit(spooled_at="2026-06-26T07:45:12"), "time zone"),
        (commit(spooled_at="0001-01-01T00:00:00+23:00"), "out of range"),
        (commit(mark=-1), "0 or more"),
        (commit(annotations=[1]), "JSON object"),
        (commit(kind="delete"), "no value"),
        ({"do": "events", "limit": 0}, "limit"),
        ({"do": "violations", "limit": 10**9}, "limit"),
        ({"do": "events", "filter": {"since": "2026-06-26T07:45:12"}}, "time zone"),
        ({"do": "launch"}, "launch"),
    ],
)
def test_an_unsound_request_names_its_cause(served, request_, cause):
    answer = served.http().post("/run", json=request_)
    assert (answer.status_code, cause in answer.json()["message"]) == (400, True), answer.text


def test_the_client_refuses_what_json_would_change(served):
    warren = served.open().agent("warren")
    warren.set("market/a", 1)
    for call in [
        lambda: warren.annotate("market", {"a": {"tags": {"a set"}}}),
        lambda: warren.annotate("market", {1: {}}),
        lambda: warren.violations(since_hours=float("nan")),
        lambda: warren.keys(object()),
        lambda: warren.keys("\ud800"),
    ]:
        with pytest.raises(InvalidInput):
            call()


def samples(approval_id):
    time, scope = datetime(2026, 6, 26, tzinfo=UTC), "project=alpha/agent=warren"
    matching = Filter(frozenset({"notes"}), "a", scope, "warren", since=time, until=time)
    source = (Address("notes", scope, "a"),)
    operator = ask.Caller("dana", "run", "alpha", operator=True, scope=scope)
    write = ask.Write(
        WARREN, "market/a", encode(2), seen=1, ttl_sec=9, reason="why",
        annotations=encode({"a": 1}), spooled_at=time, copied_from=source,
    )  # fmt: skip
    return [
        ask.Commit((write,)),
        ask.Commit((ask.Write(operator, "notes/b", encode(2)),)),
        ask.Read(operator, "notes/a", 1, ask.View.ITEMS, 1),
        ask.Listing(
            WARREN, "notes", "a", order=ask.Order.NEWEST, limit=1, after=f"{time.isoformat()} a"
        ),
        ask.Listing(WARREN, "notes", offset=1, keys=("a",)),
        ask.Changes(WARREN, "notes", "cursor"),
        ask.Renew(WARREN, "notes/k", 5),
        ask.Leases(WARREN, "notes", ("k",)),
        ask.OwnViolations(WARREN, "notes", 1.5, "cursor"),
        ask.Annotate(WARREN, "notes", {"a": {"score": 1}}, 9),
        ask.Expire(WARREN, "notes", {"b": 1}),
        ask.Report(WARREN, ViolationType.BLEED, "notes/a", (("a", scope),), encode(1), "once"),
        ask.FindApproval(WARREN, approval_id),
        ask.Decide("unknown", True, "dana", "note", {"notes/a": 1}),
        ask.Declare("notes", {"agents": ["warren"]}, ask.Mode.IF_ABSENT),
        ask.Events(matching, limit=1),
        ask.Events(after="cursor"),
        ask.Violations(matching, "cursor", 1),
        ask.FindViolation("unknown"),
        ask.Scopes("notes", "a"),
        ask.Disputes("market"),
    ]


TEXTS = ["", "\0", "..", "é" * 5000, "2026-06-26T07:45:12 a", "project=%00/agent=" + "x" * 300]
NUMBERS = [-1, 2**61, 2**64, 1e308]


def mutants(request):
    """The request with each of its plain parts, in turn, replaced by each awkward one."""
    for at, part in request.items() if isinstance(request, dict) else enumerate(request):
        if isinstance(part, dict | list):
            others = mutants(part)
        else:
            others = () if at == "do" else TEXTS if isinstance(part, str) else NUMBERS
        for other in others:
            mutant = copy.copy(request)
            mutant[at] = other
            yield mutant


def test_no_awkward_part_breaks_the_server_or_the_store(local_ws):
    ws = local_ws
    with serving_quickly(ws) as served:
        ws.declare("market", policy="shared")
        ws.declare("notes", policy="isolated", on_spill="emit")
        warren, http = ws.agent("warren", "run", "alpha"), served.http()
        warren.set("notes/a", 1)
        for sample in samples(warren.request_approval("May I?").id):
            for mutant in mutants(msgspec.json.decode(wire.encode(sample))):
                answer = http.post("/run", json=mutant)
                assert answer.status_code in (200, 400), f"{answer.text:.200} {mutant!s:.400}"
        assert [problem for problem in ws.check().problems if problem.damage] == []
        assert ws.audit() and ws.violations()
