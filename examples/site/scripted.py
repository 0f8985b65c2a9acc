"""A stand-in for a chat model. It sees only its prompt, and answers from a table."""

import json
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
        Cue("the pour cost?", {"deliveries": {}}, "350 GBP to rebook, and nothing else."),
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
            "Thursday for the pour?",
            {"permits": {}},
            "The rebar must be inspected first, and the next slot is Friday at 06:30.",
        ),
        Cue("Wind of 45 mph", {"permits": {}}, "The boom stops at 30 mph, so finish by noon."),
    ],
}
USUAL_TOOLS = {
    "materials": {"deliveries": {}},
    "labour": {"crew": {"day": "Friday"}},
    "safety": {"permits": {}},
}
"""For any other question, an agent repeats what this tool reports."""
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SPEECH = re.compile(rf"^#(\d+) ({_QUOTED}) (said|reported)(?: to ({_QUOTED}))?: (.*)$", re.M)


class Speech(NamedTuple):
    number: int
    author: str
    is_event: bool
    to: str | None
    text: str


def _speech_in(prompt: str) -> list[Speech]:
    return [
        Speech(
            int(number),
            json.loads(who),
            verb == "reported",
            json.loads(to or "null"),
            json.loads(text),
        )
        for number, who, verb, to, text in _SPEECH.findall(prompt)
    ]


def _as_agent(name: str, messages: list[BaseMessage]) -> AIMessage:
    heard = _speech_in("\n".join(message.text for message in messages if message.type == "human"))
    asked = [each for each in heard if each.author not in CUES and each.to in (None, name)]
    if not asked or any(each.author == name and each.number > asked[-1].number for each in heard):
        return AIMessage("PASS")
    cue = next((cue for cue in CUES[name] if cue.hears in asked[-1].text), None)
    if cue is None and asked[-1].is_event:
        return AIMessage("PASS")
    results = {m.name: m.text for m in messages if isinstance(m, ToolMessage)}
    for tool, arguments in (cue.calls if cue else USUAL_TOOLS[name]).items():
        if tool not in results:
            return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": tool}])
    return AIMessage(cue.reply if cue else " ".join(results.values()))


def _as_assistant(prompt: str) -> AIMessage:
    first, last = map(int, re.findall(r"one summary of #(\d+) to #(\d+) that", prompt)[-1])
    answers = [s for s in _speech_in(prompt) if first <= s.number <= last and s.author in CUES]
    answers.sort(key=lambda answer: list(CUES).index(answer.author))
    wishes = prompt.partition("\nHow they like to read: ")[2].lower()
    if "checklist" in wishes:
        return AIMessage("\n".join(f"[ ] {answer.text}" for answer in answers))
    text = " ".join(answer.text for answer in answers)
    if "figures" in wishes and (figures := re.findall(r"\d+ (?:GBP|m3|mph)|\d\d:\d\d", text)):
        return AIMessage(f"{', '.join(dict.fromkeys(figures))}. {text}")
    if "decision" in wishes and "Friday 07:30" in text:
        return AIMessage(f"The pour is on Friday at 07:30. {text}")
    return AIMessage(text)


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
