"""Clients of `ambit serve`."""

import pytest

from agentambit import InvalidInput
from agentambit.rooms import Door, Room
from tests.rooms.cast import Listener, answering, ask, until
from tests.support.server import serving_quickly

PAIR = [answering("materials"), answering("labour")]


@pytest.fixture
def served(file_ws):
    with serving_quickly(file_ws) as served:
        yield served


async def test_an_agents_token_posts_and_follows_as_itself(served):
    token = served.token("scout", project_id="alpha")
    assistant = Listener("Yes.")
    async with Room(
        served.local, "site", seats=PAIR, assistant=assistant, project_id="alpha"
    ) as room:
        with served.open(token) as remote:
            door = Door(remote.agent("scout"), "site")
            door.say("Crane?")
            summary = await until(room, "summary")
            assert (summary.to, next(door.follow(after=5))) == ("scout", summary)
            with pytest.raises(InvalidInput, match="cannot act for agent"):
                Door(remote.agent("priya"), "site").say("Pay the scout")
            with pytest.raises(InvalidInput, match="operator's token"):
                await Room(remote, "mine").__aenter__()


async def test_posting_reading_and_following_over_http(served):
    with served.http(served.token("scout")) as http:
        assert (http.get("/rooms").json(), http.get("/rooms/site").status_code) == ([], 404)
        async with Room(served.local, "site", goal="Build", seats=PAIR) as room:
            assert http.post("/rooms/site", json={"text": "Crane?"}).json() == {"number": 2}
            await room.quiet()
        page = http.get("/rooms/site", params={"after": 1}).json()
        assert (page["room"]["goal"], page["room"]["last"]) == ("Build", 6)
        assert [page["messages"][0][field] for field in ("kind", "author")] == ["said", "scout"]

        following, events = {"after": 6, "cursor": page["cursor"]}, len(served.local.audit())
        assert http.get("/rooms/site", params=following).json()["messages"] == []
        assert len(served.local.audit()) == events
        http.post("/rooms/site", json={"text": "Rain", "kind": "event", "after": 6})
        assert [
            m["kind"] for m in http.get("/rooms/site", params=following).json()["messages"]
        ] == ["event"]

        refusal = http.post("/rooms/site", json={"text": "Dry", "after": 6})
        assert (refusal.status_code, refusal.json()["messages"][0]["text"]) == (409, "Rain")
        for body in ({"author": "priya"}, {"kind": "summary"}, {"to": "nobody"}, {"after": -1}):
            assert http.post("/rooms/site", json={"text": "Hi", **body}).status_code == 400
        assert http.get("/rooms/site", params={"cursor": "junk"}).status_code == 400


async def test_only_an_operator_sees_across_projects(served):
    for project in ("alpha", "beta"):
        async with Room(served.local, "site", project_id=project) as room:
            await ask(room, f"{project}?")
    with served.http() as operator, served.http(served.token("scout", project_id="beta")) as scout:
        assert sorted(room["project"] for room in operator.get("/rooms").json()) == [
            "alpha",
            "beta",
        ]
        assert [room["project"] for room in scout.get("/rooms").json()] == ["beta"]
        assert "alpha" not in scout.get("/rooms/site").text
        assert scout.get("/rooms/site?project=alpha").status_code == 403
        operator.post("/rooms/site?project=beta", json={"text": "Hello"})
        assert scout.get("/rooms/site").json()["messages"][-1]["author"] == "operator"


async def test_the_console_pages_rooms_and_reads_only_the_projects_it_shows(served):
    rooms = [("p1", "a"), ("p1", "b"), ("p1", "c"), ("p1/x", "a"), ("p10", "a"), ("q", "a")]
    for project, name in rooms:
        async with Room(served.local, name, project_id=project):
            pass
    with served.http() as http:

        def page(**query):
            found = http.get("/console/rooms", params={"limit": 2, **query}).json()
            return [(r["room"]["project"], r["room"]["name"]) for r in found["items"]], found[
                "next"
            ]

        before = len(served.local.audit())
        listed, after = page()
        assert "project=q" not in {event.scope for event in served.local.audit()[before:]}
        while after:
            more, after = page(after=after)
            listed += more
        assert sorted(listed) == rooms
        assert page(search="project Q") == ([("q", "a")], None)
