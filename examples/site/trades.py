"""The three agents: what each is told, and its tools. The site's figures are invented."""

from collections.abc import Callable
from typing import NamedTuple

from agentambit import Workspace

FACTS = "site-facts"
Tools = list[Callable[..., str]]


def materials_tools(ws: Workspace) -> Tools:
    memory = ws.agent("materials")

    def deliveries() -> str:
        """What is due on site, and what a change costs."""
        concrete = memory.get(f"{FACTS}/delivery", "Thursday 07:00")
        return f"Rebar: Thursday 11:00. Concrete, 48 m3: {concrete}. Rebooking concrete: 350 GBP."

    def rebook_concrete(slot: str) -> str:
        """Move the concrete to another day and time."""
        memory.set(f"{FACTS}/delivery", slot)
        return f"Concrete is now booked for {slot}."

    return [deliveries, rebook_concrete]


def labour_tools(ws: Workspace) -> Tools:
    def crew(day: str) -> str:
        """Who is free on a day of this week."""
        free = {"thursday": "4 steel fixers", "friday": "6 concreters and the pump driver"}
        return f"Free on {day}: {free.get(day.lower(), 'nobody')}."

    return [crew]


def safety_tools(ws: Workspace) -> Tools:
    def permits() -> str:
        """The inspections and limits that apply to the pour."""
        return "Rebar inspection: before any pour, next slot Friday 06:30. Pump boom: 30 mph limit."

    return [permits]


class Trade(NamedTuple):
    name: str
    identity: str
    tools: Callable[[Workspace], Tools]

    @property
    def instructions(self) -> str:
        return (
            f"You work on a building site. Your job: {self.identity}. Check your tools before you "
            "give a fact, keep to your own job, and use two sentences at most."
        )


TRADES = [
    Trade("materials", "orders and deliveries", materials_tools),
    Trade("labour", "crews and shifts", labour_tools),
    Trade("safety", "inspections and permits", safety_tools),
]
