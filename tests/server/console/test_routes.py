"""The routes behind the console."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st

from agentambit import InvalidInput
from agentambit.cli import main
from agentambit.client import wire
from agentambit.knowledge import briefing
from agentambit.model import Address, Record, Version, values
from agentambit.server.console import index, live
from agentambit.server.console.marks import LONGEST, diff, set_apart
from agentambit.server.console.parts import combined, parts_of
from tests.server.console import desk
from tests.server.console.browsing import AFAR
from tests.server.console.desk import clash
from tests.support.server import serving_quickly

POLLED = ["status", "disputes", "approvals", "violations", "namespaces", "audit"]


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr(live, "_REST_PER_SEC_OF_WORK", 0)


def get(http, route, **query):
    """The answer once the server has caught up."""
    while True:
        answer = http.get(f"/console/{route}", params=query)
        assert answer.status_code == 200, answer.text
        if answer.json().get("caught_up", True):
            return answer.json()


def test_polling_adds_nothing_to_the_audit_and_reads_nothing_again(team, clock, http, monkeypatch):
    desk.disagree(team, clock)
    desk.hold_a_write(team)
    before = get(http, "status")
    assert (before["disputes"], before["approvals"]) == (1, 1)
    team.agent("ines").set("market-state/calm", 1)
    end, asked, run = team.audit_end(), [], team.runner.run
    monkeypatch.setattr(team.runner, "run", lambda request: asked.append(request) or run(request))
    for route in POLLED:
        get(http, route)
    assert not {type(request).__name__ for request in asked} & {"Disputes", "Violations"}
    assert team.audit_end() == end


def test_the_lists_follow_every_store(local_ws):
    desk.declare(local_ws)
    clash(local_ws, "decisions/old")
    with serving_quickly(local_ws) as served, served.http() as http:
        assert get(http, "status")["disputes"] == 1
        clash(local_ws, "project-memory/new", project_id="alpha")
        local_ws.agent("tony").resolve("decisions/old", "hold")
        get(http, "status")
        [dispute] = get(http, "disputes")["items"]
        assert (dispute["path"], dispute["scope"]) == ("project-memory/new", "project=alpha")
        assert [each["key"] for each in get(http, "violations")["items"]] == ["new", "old"]
        assert get(http, "audit")["items"][0]["event"]["agent_id"] == "tony"

        dispute, claim = shown(http)
        assert http.post("/console/resolve", json=dispute | {"claim": claim}).status_code == 200
        assert get(http, "disputes")["total"] == 0
        assert local_ws.agent("ines", project_id="alpha").get("project-memory/new") == "buy"


def test_a_backlog_is_taken_in_over_several_requests(team, http, monkeypatch):
    for number in range(5):
        clash(team, f"decisions/{number}")
    monkeypatch.setattr(live, "PATIENCE_SEC", -1)
    assert http.get("/console/status").json()["caught_up"] is False
    clash(team, "decisions/5")
    assert [each["key"] for each in get(http, "violations")["items"]] == list("543210")


@pytest.mark.skipif(AFAR, reason="it damages a file")
def test_a_damaged_violation_is_named_and_hides_no_dispute(team, http):
    clash(team, "decisions/plan")
    [file] = Path(team.location, ".ambit", "violations").glob("*.yaml")
    file.write_text("{")
    assert file.name in get(http, "status")["damage"]
    assert get(http, "disputes")["total"] == 1


def test_erased_values_leave_the_console(team, http):
    clash(team, "decisions/plan", "a secret", user_id="u7")
    lists = ["disputes", "violations"]
    assert all("a secret" in str(get(http, route)) for route in lists)
    before = get(http, "status")["revisions"]
    team.erase(user_id="u7")
    assert not any("a secret" in str(get(http, route)) for route in lists)
    assert all(get(http, "status")["revisions"][topic] != before[topic] for topic in lists)


def test_an_audit_row_carries_its_basis_with_few_of_the_withheld_keys(team, http):
    team.declare("strict", policy="shared", on_contested_read="block")
    for number in range(7):
        clash(team, f"strict/{number}")
    assert len(team.agent("tony").entries("strict").withheld) == 7
    [row] = get(http, "audit", agent="tony")["items"]
    assert len(row["event"]["basis"]["withheld"]) == 5
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert {"$ref": "#/components/schemas/Basis"} in schemas["Event"]["properties"]["basis"][
        "anyOf"
    ]


def shown(http):
    """What a resolution says of the dispute that was shown, and the id of its first claim."""
    [dispute] = get(http, "disputes")["items"]
    return {name: dispute[name] for name in ("path", "scope", "stamp")}, dispute["claims"][0]["id"]


@pytest.mark.parametrize("whole", [True, False], ids=["a claim", "parts"])
def test_what_is_chosen_is_erased_with_its_owner(team, http, whole):
    team.agent("warren", user_id="u7").set("decisions/plan", {"a": "a secret", "b": 1})
    team.agent("qin", user_id="u8").set("decisions/plan", {"a": "open", "b": 2})
    dispute, claim = shown(http)
    parts = enumerate(get(http, "disputes")["items"][0]["choices"])
    picks = {part["id"]: part["options"][side]["claim"] for side, part in parts}
    http.post("/console/resolve", json=dispute | ({"claim": claim} if whole else {"parts": picks}))
    assert team.agent("ines").get("decisions/plan") == {"a": "a secret", "b": 1 if whole else 2}
    team.erase(user_id="u7")
    assert "secret" not in str(team.agent("ines").history("decisions/plan"))


def test_a_chosen_part_does_not_outlast_its_retraction_unannounced(team, http):
    clash(team, "decisions/plan", {"a": "poisoned", "b": 1}, {"a": "sound", "b": 2})
    parts = enumerate(get(http, "disputes")["items"][0]["choices"])
    picks = {part["id"]: part["options"][side]["claim"] for side, part in parts}
    http.post("/console/resolve", json=shown(http)[0] | {"parts": picks})
    [changed] = team.retract(agent_id="warren", reason="read a bad page").entries
    assert changed.action == "flagged"
    assert "read a bad page" in team.agent("ines").read("decisions/plan").notice


TEXTS = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=7).map("\n".join)
VALUES = st.recursive(
    TEXTS | st.integers(0, 2), lambda v: st.dictionaries(st.sampled_from("xy"), v)
)


@given(st.lists(VALUES, min_size=2, max_size=4) | st.lists(TEXTS, min_size=2, max_size=4))
def test_taking_every_part_from_one_claim_gives_that_claim(claimed):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    *earlier, head = (
        Version("a", version=n, written_at=now, value=values.encode(each))
        for n, each in enumerate(claimed, 1)
    )
    record = Record(Address("n", "", "k"), head, now, tuple(earlier))
    if names := [part.id for part in parts_of(record)]:
        assert [combined(record, dict.fromkeys(names, n)) for n in range(len(claimed))] == claimed


def test_settling_a_part_keeps_a_later_edit_elsewhere(team, http):
    team.declare("decisions", trust_informed_writes=True)
    clash(team, "decisions/plan", {"size": 1, "note": ""}, {"size": 2, "note": ""})
    tony = team.agent("tony")
    tony.read("decisions/plan")
    tony.set("decisions/plan", {"size": 2, "note": "later"})
    dispute, claim = shown(http)
    [part] = get(http, "disputes")["items"][0]["choices"]
    http.post("/console/resolve", json=dispute | {"parts": {part["id"]: claim}})
    assert team.agent("ines").get("decisions/plan") == {"size": 1, "note": "later"}


def test_contradictions_are_filtered_and_end_with_either_statement(team, clock, http):
    assert get(http, "status")["disputes"] == 0
    desk.contradict(team, project_id="alpha")
    team.agent("tony").set("notes/brief", "The deadline is Sunday.", ttl_sec=60)
    assert get(http, "disputes")["total"] == get(http, "status")["disputes"] == 3
    assert [len(each["others"]) for each in get(http, "disputes", agent="tony")["items"]] == [1, 1]
    assert get(http, "disputes", key="notes/kickoff")["total"] == 2
    assert get(http, "disputes", project="beta")["total"] == 0
    clock.advance(seconds=61)
    assert get(http, "disputes")["total"] == 1
    team.retract("notes/kickoff", version=1, reason="misheard")
    assert get(http, "disputes")["total"] == 0


def test_the_list_of_scopes_follows_writes_and_erasures(team, http):
    for project in ("alpha", "beta"):
        team.agent("warren", project_id=project).set("project-memory/plan", 1)
        listed = get(http, "scopes", namespace="project-memory")["items"]
        assert listed[-1]["scope"] == f"project={project}"
    team.erase(project_id="alpha")
    listed = get(http, "scopes", namespace="project-memory")["items"]
    assert [each["scope"] for each in listed] == team.scopes("project-memory")


def test_a_claim_too_long_to_show_is_chosen_whole(team, http):
    clash(team, "decisions/plan", "x" * (LONGEST + 1))
    assert get(http, "disputes")["items"][0]["claims"][0]["value"]["cut"]
    dispute, claim = shown(http)
    http.post("/console/resolve", json=dispute | {"claim": claim})
    assert team.agent("ines").get("decisions/plan") == "x" * (LONGEST + 1)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"stamp": "another", "text": "hold"}, 409),
        ({"path": "decisions/absent", "text": "hold"}, 409),
        ({"claim": "another"}, 400),
        ({}, 400),
        ({"parts": {}}, 409),
        ({"parts": {"another": "1"}}, 409),
        ({"claim": "1", "text": "hold"}, 400),
        ({"json": "NaN"}, 400),
        ({"json": "1e999"}, 400),
        ({"json": "[" * 100_000}, 400),
        ({"path": "_tokens/x", "text": "hold"}, 400),
    ],
)
def test_a_bad_resolution_changes_nothing(team, http, body, status):
    clash(team, "decisions/plan")
    assert http.post("/console/resolve", json=shown(http)[0] | body).status_code == status
    assert [entry.version for entry in team.disputes()] == [2]


def test_a_repeated_decision_is_recognised_only_by_its_request_id(ws):
    asked = ws.agent("inbox").request_approval("Send it?")
    first = ws.decide(asked.id, approve=True, by="maria", request_id="r1")
    assert ws.decide(asked.id, approve=True, by="maria", request_id="r1") == first
    for other in ({"request_id": "r2"}, {"request_id": None}, {"by": "sam"}, {"approve": False}):
        with pytest.raises(InvalidInput, match="already approved"):
            ws.decide(asked.id, **{"approve": True, "by": "maria", "request_id": "r1"} | other)


def test_a_repeated_job_runs_once(team, clock, http):
    def issue(request_id):
        http.post("/console/jobs/briefing", headers={"Idempotency-Key": request_id})
        clock.advance(minutes=1)
        return get(http, "briefing")["issued_at"]

    assert issue("r1") == issue("r1") != issue("r2")


def test_the_served_briefing_is_the_composed_one_as_things_change(team, clock, http):
    desk.disagree(team, clock)
    for change in (
        desk.learn,
        desk.hold_a_write,
        desk.contradict,
        lambda ws: ws.agent("warren").delete("notes/kickoff"),
        lambda ws: ws.erase(project_id="alpha"),
    ):
        change(team)
        assert http.get("/briefing").content == wire.encode(briefing.compose(team))


def test_bad_queries_are_refused(http):
    for url in [
        "keys?namespace=_tokens",
        "history?path=_tokens/x",
        "scopes?namespace=absent",
        "history?path=decisions",
        "history?path=project-memory/k&scope=user%3D1",
        "violations?limit=100000",
        "violations?since=soon",
        "audit?op=fly",
        "audit?after=x",
        "trace?target=absent",
        "blame?path=_tokens/x",
        "plan?name=absent",
        "suggestions?name=_tokens",
        "retraction",
        "retraction?path=_tokens/x&version=1",
    ]:
        assert http.get(f"/console/{url}").status_code == 400, url


def everything(http, route, **query):
    """Every item of a list, page by page. Each page must have the same total, and some items."""
    pages = [get(http, route, limit=7, **query)]
    while pages[-1]["next"]:
        pages.append(get(http, route, limit=7, after=pages[-1]["next"], **query))
        assert pages[-1]["items"]
    items = [item for page in pages for item in page["items"]]
    assert {page["total"] for page in pages} <= {len(items), None}
    return items


def test_each_list_has_what_the_command_line_has(file_ws, monkeypatch):
    monkeypatch.setattr(index, "STRETCH", 10)
    desk.declare(team := file_ws)
    monkeypatch.chdir(team.location)
    times = []
    with serving_quickly(team) as served, served.http() as http:
        for n in range(24):
            path = f"{('decisions', 'project-memory')[n % 2]}/k{n % 9}"
            ids = {"project_id": f"p{n % 3}", "user_id": f"u{n % 4}"}
            team.agent("warren", **ids).set(path, n)
            team.agent(("qin", "qing")[n % 5 == 0], f"s{n % 2}", **ids).set(path, -n - 1)
            team.agent("tony", **ids).entries(path.partition("/")[0])
            times.append(team.now().isoformat())
            get(http, "audit")
        for filters in [
            {},
            {"agent": "qin"},
            {"project": "p1", "user": "u1"},
            {"session": "s1", "namespace": "project-memory"},
            {"key": "k3"},
            {"scope": "project=p2"},
            {"policy": "shared", "since": times[5], "until": times[20]},
        ]:
            options = [word for name, given in filters.items() for word in (f"--{name}", given)]
            for name in ("audit", "violations", "disputes"):
                run = CliRunner().invoke(main, [name, "--json", *options])
                printed, listed = json.loads(run.stdout), everything(http, name, **filters)
                assert len(printed) == len(listed) > 0, (name, filters)
                if name != "disputes":
                    assert [each["id"] for each in listed] == [e["id"] for e in printed][::-1]
        as_path = everything(http, "audit", key=" decisions/k2 ")
        assert as_path == everything(http, "audit", namespace="decisions", key="k2") != []


def test_a_full_last_page_of_keys_has_no_next(team, http):
    team.agent("warren").set_many({f"decisions/k{n}": n for n in range(14)})
    assert len(everything(http, "keys", namespace="decisions")) == 14


def test_history_pages_through_a_delete(team, http):
    warren = team.agent("warren")
    for number in range(1, 7):
        warren.set("decisions/n", number)
    warren.delete("decisions/n")
    first = get(http, "history", path="decisions/n", limit=3)
    second = get(http, "history", path="decisions/n", limit=4, after=first["next"])
    items = first["items"] + second["items"]
    assert [item["version"] for item in items] == [7, 6, 5, 4, 3, 2, 1]
    assert [bool(item["changes"]) for item in items] == [False, *[True] * 5, False]
    assert (items[0]["value"], second["next"]) == (None, None)


def test_the_charts_days_are_the_viewers(team, clock, http):
    clash(team, "decisions/plan")  # 07:45 UTC, which is the evening before at UTC-8
    clock.advance(hours=1)
    overview = get(http, "namespaces", period="30d", utc_offset_min=-480)
    bars = next(each["bars"] for each in overview["namespaces"] if each["name"] == "decisions")
    assert bars == [*[{}] * 29, {"contention": 1}, {}]


def test_the_page_is_public_under_a_strict_policy(served):
    policy = served.http("").get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def texts(marked, change):
    return [p.text for part in marked.parts for p in part.pieces if p.change == change]


@given(st.text("ab .1\n", max_size=100), st.text("ab .1\n", max_size=100))
def test_a_diff_holds_both_versions_and_each_rival_its_own(old, new):
    assume(old != new)
    [part] = diff(values.encode(old), values.encode(new)).parts
    assert "".join(piece.text for piece in part.pieces if piece.change != "added") == f"“{old}”"
    assert "".join(piece.text for piece in part.pieces if piece.change != "removed") == f"“{new}”"
    rivals = set_apart([values.encode(each) for each in (old, new, "b a")])
    for own, marked in zip((old, new, "b a"), rivals, strict=True):
        assert "".join(piece.text for piece in marked.parts[0].pieces) == f"“{own}”"


FILLER = "lorem ipsum " * 200_000
WORDS = [f"word{number}" for number in range(347)]
FIELDS = {f"field{number}": number for number in range(700)}
ROWS = [{"sku": number, "qty": 1} for number in range(40)]


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        (f"{FILLER}buy {FILLER}", f"{FILLER}bury {FILLER}", ["buy"], ["bury"]),
        (
            " ".join(WORDS),
            " ".join(["x", *WORDS[1:-1], "y"]),
            ["word0", "word346"],
            ["x", "y"],
        ),
        (
            FIELDS,
            FIELDS | {"field1": -1, "field350": -2, "field699": -3},
            ["1", "350", "699"],
            ["-1", "-2", "-3"],
        ),
        (ROWS, [*ROWS[:-1], {"sku": 39, "qty": 1000}], ["1"], ["1000"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, [], []),
        (1, "1", [], ["“", "”"]),
    ],
    ids=["huge", "words", "fields", "rows", "reordered", "types"],
)
def test_only_what_differs_is_marked(old, new, removed, added):
    pair = [values.encode(old), values.encode(new)]
    changes = diff(*pair)
    assert (texts(changes, "removed"), texts(changes, "added")) == (removed, added)
    assert [texts(each, "added") for each in set_apart(pair)] == [removed, added]
    assert len("".join(texts(changes, "same"))) < 2000
