"""A stand-in for a chat model. It sees only its prompt, and answers from a table."""

import re
from typing import Any, NamedTuple, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Cue(NamedTuple):
    """On reading `hears`, an agent calls these tools and then replies."""

    hears: str
    calls: dict[str, dict[str, str]]
    reply: str


CUES = {
    "materials": [
        Cue(
            "Thursday for the pour?",
            {"deliveries": {}, "rebook_concrete": {"slot": "Friday 07:30"}},
            "Rebar only lands on Thursday at 11:00, so I have moved the concrete to Friday 07:30.",
        ),
        Cue("ready for Friday?", {"deliveries": {}}, "Keep gate 2 clear for 48 m3 from 07:30."),
        Cue("the pour cost?", {"deliveries": {}}, "@lena 350 GBP to rebook, and nothing else."),
    ],
    "labour": [
        Cue(
            "Thursday for the pour?",
            {"crew": {"day": "Friday"}},
            "Thursday has only steel fixers; Friday has six concreters and the pump driver.",
        ),
        Cue("ready for Friday?", {"crew": {"day": "Thursday"}}, "Four fixers tie in on Thursday."),
    ],
    "safety": [
        Cue(
            "moved the concrete",
            {"permits": {}},
            "That works: the rebar can be inspected on Friday at 06:30.",
        ),
        Cue("Wind of 45 mph", {"permits": {}}, "The boom stops at 30 mph, so finish by noon."),
    ],
}
SUMMARIES = {
    "Lead with the decision": "No: tell them Friday. Rebar lands on Thursday, is inspected on "
    "Friday at 06:30, and concrete and crew are ready for 07:30.",
    "checklist": "[ ] Thu: 4 fixers tie rebar  [ ] Fri 07:30: gate 2 clear  [ ] Boom down by noon",
}


def _as_agent(name: str, messages: list[BaseMessage]) -> AIMessage:
    read = "\n".join(message.text for message in messages if message.type == "human")
    this_exchange = re.split(r"^#\d+ (?:the exchange closed|summary)", read, flags=re.M)[-1]
    called = {message.name for message in messages if isinstance(message, ToolMessage)}
    for cue in CUES[name]:
        if cue.hears in this_exchange and f'"{name}" said' not in this_exchange:
            for tool, arguments in cue.calls.items():
                if tool not in called:
                    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": tool}])
            return AIMessage(cue.reply)
    return AIMessage("PASS")


def _as_assistant(prompt: str) -> AIMessage:
    wishes = prompt.splitlines()[-1]
    return AIMessage(next((text for wish, text in SUMMARIES.items() if wish in wishes), "PASS"))


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        prompt = next(message.text for message in messages if message.type == "human")
        agent = re.match(r'You are "(\w+)"', prompt)
        reply = _as_agent(agent[1], messages) if agent else _as_assistant(prompt)
        return ChatResult(generations=[ChatGeneration(message=reply)])
