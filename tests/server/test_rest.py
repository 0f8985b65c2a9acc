"""The plain routes, as an agent in another language uses them."""

from urllib.parse import quote

import jsonschema
import pytest

from agentambit.server import tokens
from tests.support import rivals


@pytest.fixture
def warren(served):
    return served.http(served.token("warren"))


@pytest.fixture
def qin(served):
    return served.http(served.token("qin"))


def test_set_get_list_history_and_delete(warren):
    assert warren.get("/entries/market/btc/thesis").status_code == 404
    assert warren.put("/entries/market/btc/thesis", json={"value": None}).json() == {
        "outcome": "ok",
        "version": 1,
        "violation": None,
        "approval_id": None,
        "merged": False,
    }
    warren.put("/entries/market/eth", json={"value": {"view": [1, 2.5]}, "ttl_sec": 60})
    entry = warren.get("/entries/market/eth").json()
    assert (entry["value"], entry["agent_id"]) == ({"view": [1, 2.5]}, "warren")
    assert entry["expires_at"] > entry["written_at"]
    assert warren.get("/entries/market").json() == ["btc/thesis", "eth"]
    assert warren.get("/entries/market?prefix=e").json() == ["eth"]
    assert warren.delete("/entries/market/eth?expected_version=7").status_code == 409
    assert warren.delete("/entries/market/eth").json()["version"] == 2
    assert [e["kind"] for e in warren.get("/history/market/eth").json()] == ["delete", "set"]


def test_an_idempotency_key_applies_a_write_once(warren, qin):
    once = {"Idempotency-Key": "order-17"}
    first = warren.post("/logs/market/trades", json={"value": "buy"}, headers=once)
    again = warren.post("/logs/market/trades", json={"value": "buy"}, headers=once)
    assert first.json() == again.json()
    qin.post("/logs/market/trades", json={"value": "sell"}, headers=once)
    assert [item["value"] for item in warren.get("/logs/market/trades").json()] == ["buy", "sell"]
    assert [item["value"] for item in warren.get("/logs/market/trades?after=1").json()] == ["sell"]


def test_what_a_token_has_read_is_remembered_by_session(served, warren, qin):
    served.local.declare("flags", contention_window_sec=0)
    warren.get("/entries/flags/go")
    qin.put("/entries/flags/go", json={"value": False})
    refused = warren.put("/entries/flags/go", json={"value": True})
    assert (refused.status_code, refused.json()["violation"]["reason"]) == (403, "stale")
    assert [missed["value"] for missed in refused.json()["missed"]] == [False]
    qin.put("/entries/flags/go", json={"value": "later"})
    assert warren.put("/entries/flags/go?session=new", json={"value": True}).status_code == 200


def test_a_session_is_never_made_up(served, warren):
    served.local.declare("chat", policy="isolated", scope_by="session")
    assert "named no session_id" in warren.put("/entries/chat/a", json={"value": 1}).text
    warren.put("/entries/chat/a?session=1", json={"value": 1})
    assert [warren.get(f"/entries/chat/a?session={n}").status_code for n in (1, 2)] == [200, 404]


def test_an_operator_names_the_agent_it_acts_as(served):
    operator = served.http()
    assert operator.put("/entries/notes/a", json={"value": 1}).status_code == 400
    operator.put("/entries/notes/a?agent=zoë&project=alpha", json={"value": 1})
    assert served.local.agent("zoë", project_id="alpha").get("notes/a") == 1


def test_awkward_keys_arrive_exactly(served, warren):
    keys = ["a", "a\n", "a/", "/a", "a/../b", "100%", "%41", "a?b#c", "日本 語", "a+b"]
    for key in keys:
        warren.put(f"/entries/market/{quote(key, safe='')}", json={"value": key})
    stored = served.local.agent("qin").entries("market")
    assert {entry.key: entry.value for entry in stored} == dict(zip(keys, keys, strict=True))


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("market/a", b"", "truncated"),
        ("market/a", b"{}", "value"),
        ("market/a", b'{"value": 1, "expected_versoin": 0}', "expected_versoin"),
        ("market/a", b'{"value": 1, "ttl_sec": -1}', "ttl_sec"),
        ("market/a", b'{"value": NaN}', "malformed"),
        ("market/a", b'{"value": "\xff"}', "UTF-8"),
        ("market/a", b'{"value": ' + b"[" * 101 + b"]" * 101 + b"}", "nested"),
        ("market/a", b'{"value": ' + b"[" * 100_000, "recursion"),
        ("market/a?usr=u7", b'{"value": 1}', "usr"),
        ("market/a?user=", b'{"value": 1}', "empty"),
        ("market/a?user=1&user=2", b'{"value": 1}', "twice"),
        ("market/a?user=%ff", b'{"value": 1}', "utf-8"),
        ("market/%ff", b'{"value": 1}', "utf-8"),
        ("market/%00", b'{"value": 1}', "NUL"),
        ("market/", b'{"value": 1}', "namespace/key"),
        ("markte/a", b'{"value": 1}', "did you mean"),
    ],
    ids=lambda part: repr(part)[:30],
)
def test_bad_input_names_its_cause_and_stores_nothing(served, warren, path, body, cause):
    answer = warren.put(f"/entries/{path}", content=body)
    assert (answer.status_code, answer.json()["error"]) == (400, "InvalidInput")
    assert cause in answer.json()["message"]
    assert served.local.audit() == []


def test_an_oversized_request_is_refused_with_or_without_a_length(served, warren):
    served.server.max_request_bytes = 1000
    body = b'{"value": "%s"}' % (b"x" * 1000)
    for content in (body, iter([body[:600], body[600:]])):
        assert warren.put("/entries/market/a", content=content).status_code == 413
    assert served.local.audit() == []


def test_a_held_write_lands_once_when_a_person_approves(served, warren, qin):
    person = served.http(tokens.create(served.local, "dana", operator=True))
    warren.put("/entries/orders/size", json={"value": 10})
    held = qin.put("/entries/orders/size", json={"value": 99})
    path = f"/approvals/{held.json()['approval_id']}"
    assert (held.status_code, qin.get(path).json()["status"]) == (202, "pending")
    assert warren.get(path).status_code == 404
    assert qin.post(path, json={"action": "approve"}).status_code == 403
    (write,) = person.get("/approvals").json()[0]["writes"]
    assert (write["attempt"]["value"], write["current"]["value"]) == (99, 10)

    assert person.post(path, json={"action": "approve", "note": "Looks good"}).status_code == 200
    told = qin.get(path).json()
    assert (told["status"], told["decided_by"], told["note"]) == ("approved", "dana", "Looks good")
    late = person.post(path, json={"action": "reject"})
    assert (late.status_code, late.json()["approval"]["status"]) == (409, "approved")
    assert [entry["value"] for entry in qin.get("/history/orders/size").json()] == [99, 10]
    assert (person.get("/approvals").json(), person.get("/approvals?status=all").json()) == (
        [],
        [person.get(path).json()],
    )


def test_a_key_that_changed_is_shown_instead_of_overwritten(served, warren, qin):
    person = served.http()
    warren.put("/entries/orders/size", json={"value": 10})
    held = qin.put("/entries/orders/size", json={"value": 99}).json()
    path = f"/approvals/{held['approval_id']}"
    warren.put("/entries/orders/size", json={"value": 20})
    shown = person.post(path, json={"action": "approve"})
    current = shown.json()["approval"]["writes"][0]["current"]
    assert (shown.status_code, current["value"]) == (409, 20)
    assert qin.get("/entries/orders/size").json()["value"] == 20
    person.post(path, json={"action": "approve", "over": {"orders/size": current["version"]}})
    assert qin.get("/entries/orders/size").json()["value"] == 99


def test_an_agent_asks_and_a_person_rejects(served, warren):
    person = served.http()
    path = f"/approvals/{warren.post('/approvals', json={'text': 'Sell all?'}).json()['id']}"
    assert person.post(path, json={"action": "maybe"}).status_code == 400
    assert person.post("/approvals/unknown", json={"action": "reject"}).status_code == 404
    person.post(path, json={"action": "reject", "note": "No"})
    assert warren.get(path).json()["status"] == "rejected"


def test_openapi_describes_every_route_and_its_real_answers(served, warren, qin):
    api = warren.get("/openapi.json").json()
    operations = [each for methods in api["paths"].values() for each in methods.values()]
    routes = [e for e in served.server.endpoints if e.path not in served.server.static_paths]
    assert len({each["operationId"] for each in operations}) == len(routes)
    assert all(each["summary"] for each in operations)
    for schema in api["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)

    def check(route, answer):
        responses = api["paths"][route][answer.request.method.lower()]["responses"]
        described = responses.get(str(answer.status_code), responses["default"])
        schema = described["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator({**schema, "components": api["components"]}).validate(
            answer.json()
        )

    for namespace in ("market", "flags", "orders", "notes"):
        for value, http in enumerate([warren, qin]):
            path = f"/entries/{namespace}/a"
            check("/entries/{namespace}/{key}", http.put(path, json={"value": value}))
            check("/entries/{namespace}/{key}", http.get(path))
    rivals.dispute_one_line(served.local, "market/rules")
    check("/entries/{namespace}/{key}", warren.get("/entries/market/rules"))
    check("/entries/{namespace}/{key}", warren.put("/entries/market/rules", json={"value": 1}))
    rivals.bleed(served.local, "beta", "gamma")
    served.local.declare("market", keys={"last_*": {"on_contention": "log"}})
    for route in ("/briefing", "/console/violations", "/console/disputes", "/console/namespaces"):
        check(route, served.http().get(route))
    assert "`cut`" in api["components"]["schemas"]["Party"]["description"]
    assert '"default":null' not in warren.get("/openapi.json").text
    check("/approvals", served.http().get("/approvals"))
    check("/run", warren.post("/run", json={"do": "describe"}))
    write = api["paths"]["/logs/{namespace}/{key}"]["post"]
    assert {"Idempotency-Key", "session", "key"} <= {each["name"] for each in write["parameters"]}
