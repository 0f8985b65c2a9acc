"""Agents on the SDK's own scripted model, whose scripts can be refilled between runs."""

import inspect
from uuid import uuid4

from agents import Agent, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from agentambit_openai_agents import memory_tools


def call(tool, **arguments):
    return function_call(tool, arguments, call_id=uuid4().hex)


def sets(path, value):
    return call("ambit_set", path=path, value=value, is_json=False)


def gets(path):
    return call("ambit_get", path=path)


@function_tool(needs_approval=True)
def hand_in() -> str:
    """Hand in the work, once a person agrees."""
    return "handed in"


class Script(ScriptedModel):
    """Each step is a text, a call, a list of calls, or a function that returns one of those."""

    def __init__(self, *steps):
        super().__init__([ModelStep.respond(self._answer)])
        self.script = list(steps)

    async def _answer(self, _):
        self.enqueue(ModelStep.respond(self._answer))
        step = self.script.pop(0) if self.script else "ok"
        step = step() if callable(step) else step
        step = (await step if inspect.isawaitable(step) else step) or "ok"
        if isinstance(step, str):
            return [assistant_message(step, item_id=uuid4().hex)]
        return step if isinstance(step, list) else [step]

    @property
    def instructions(self):
        return self.last_call.system_instructions or ""

    @property
    def results(self):
        return [
            i["output"] for i in self.last_call.input if i.get("type") == "function_call_output"
        ]

    @property
    def prompt(self):
        """Everything in its last call."""
        fields = ("content", "arguments", "output")
        texts = (str(item[f]) for item in self.last_call.input for f in fields if f in item)
        return "\n".join([self.instructions, *texts])


def agent(name, *steps, tools=None, **options):
    tools = memory_tools() if tools is None else tools
    return Agent(name=name, model=Script(*steps), tools=list(tools), **options)


def as_tool(member, **options):
    return member.as_tool(member.name, f"Ask {member.name}.", **options)
