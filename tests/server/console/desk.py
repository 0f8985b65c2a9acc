"""A workspace with a day's work in it, which gives every view of the console something to show."""

import asyncio

from agentambit.documents import Documents
from agentambit.knowledge import Knowledge, consolidate
from agentambit.rooms import Person, Room, Seat
from tests.support.judges import conflict


def declare(ws):
    ws.declare("market-state", policy="shared", agents=["warren", "qin", "tony", "ines"])
    ws.declare("pipeline-flags", policy="shared", on_contention="hold", contention_window_sec=60)
    ws.declare("decisions", policy="shared")
    ws.declare("project-memory", policy="isolated", scope_by="project", retention_days=90)


def disagree(ws, clock):
    """Two opinions, a decision made on one of them, and a report made from the decision."""
    warren, qin, tony, ines = (ws.agent(name) for name in ("warren", "qin", "tony", "ines"))
    warren.set("market-state/btc-thesis", "Bullish — momentum confirmed")
    clock.advance(seconds=20)
    tony.get("market-state/btc-thesis")
    tony.set("decisions/btc-position", {"action": "buy", "size": 0.25})
    clock.advance(seconds=31)
    violation = qin.set("market-state/btc-thesis", "Neutral — reassessing after the Fed minutes")
    ines.get("decisions/btc-position")
    ines.set("decisions/morning-report", "We are adding to BTC.")
    ws.agent("ines").read("market-state/btc-thesis")
    return violation.violation


def hold_a_write(ws):
    ws.agent("qin").set("pipeline-flags/trading", {"enabled": False, "why": "stale prices"})
    return ws.agent("tony").set("pipeline-flags/trading", {"enabled": True}).approval_id


def learn(ws, project="alpha"):
    ws.declare("knowledge", policy="isolated", scope_by="project")
    graph = Knowledge(ws.agent("ops", project_id=project), "knowledge")
    graph.store_entity("Acme Logistics", kind="supplier", city="San Jose", lead_time_days=12)
    graph.relate_entities("Acme Logistics", "ships", "Pallet racks")
    graph.relate_entities("Dana Okafor", "works at", "Acme Logistics")
    graph.relate_entities("Order 1042", "placed with", "Acme Logistics")
    graph.remember("Acme moved order 1042 to Thursday.", about=["Acme Logistics"], importance=0.9)
    consolidate(ws)
    return graph


def talk(ws):
    def seat(name, line):
        async def act(turn):
            if not any(message.author == name for message in turn.record):
                await turn.say(line)

        return Seat(name, act)

    async def run():
        seats = [seat("materials", "The concrete is booked for Thursday at 7.")]
        async with Room(ws, "site", goal="Run the building site", seats=seats) as room:
            visit = await room.visit(Person("priya"))
            await visit.say("Can I tell the client Thursday for the pour?")
            await room.quiet()

    asyncio.run(run())


def clash(ws, path, first="buy", second="sell", **ids):
    ws.agent("warren", **ids).set(path, first)
    return ws.agent("qin", **ids).set(path, second).violation


def contradict(ws, first="Friday", second="Monday", **ids):
    ws.judges.give("notes", conflict)
    ws.declare("notes", policy="shared", compare="meaning")
    ws.agent("warren", **ids).set("notes/kickoff", f"The deadline is {first}.")
    return ws.agent("qin", **ids).set("notes/standup", f"The deadline is {second}.").violation


def write_together(ws, first="Ship in May.", **ids):
    """A document whose last line is another agent's."""
    warren, qin = (Documents(ws.agent(name, "run-1", "alpha", **ids)) for name in ("warren", "qin"))
    warren.write("plan.md", f"# Plan\n{first}\n")
    qin.append("plan.md", "Hire two.\n")
    return f"blame?path=docs/plan.md&scope={ws.scopes('docs')[0]}"
