"""A stand-in for Gemini that knows a few sentence patterns, and calls the real tools."""

import re
from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types

_FACT = re.compile(r"my (?P<role>.+?) is (?P<name>.+?)(?: in (?P<city>.+))?", re.IGNORECASE)
_REMEMBER = re.compile(r"(?:please )?remember,?(?: that)? (?P<fact>.+)", re.IGNORECASE | re.DOTALL)
_ABOUT_MAIL = re.compile(r"(?:please )?(?:draft|write|send|e-?mail|reply)\b", re.IGNORECASE)
_EMAIL = re.compile(
    r"(?:\bto|^e-?mail) (?P<to>.+?)(?: (?P<topic>(?:about|asking|saying|regarding|to) .+))?$",
    re.IGNORECASE,
)
_FIRST_ENTITY = re.compile(r'Entities:\n- "([^"]+)"')

Results = dict[str, dict[str, Any]]


class ScriptedModel(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        request, results = _this_turn(llm_request.contents)
        if "transfer_to_agent" in llm_request.tools_dict:
            agent = "inbox" if _ABOUT_MAIL.match(request) else "ops"
            part = _call("transfer_to_agent", agent_name=agent)
        elif errors := [result["error"] for result in results.values() if "error" in result]:
            part = types.Part(text=errors[0])
        elif "request_approval" in llm_request.tools_dict:
            part = _inbox(request, results)
        else:
            part = _ops(request, results)
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def _this_turn(contents: list[types.Content]) -> tuple[str, Results]:
    """The owner's last request, and what this agent's tools have returned since."""
    request, results = "", {}
    for content in contents:
        first = content.parts[0]
        if first.function_response:
            results[first.function_response.name] = first.function_response.response
        elif content.role == "user" and first.text and not first.text.startswith("For context:"):
            request, results = first.text.strip().rstrip("."), {}
    return request, results


def _call(tool: str, /, **arguments: Any) -> types.Part:
    return types.Part.from_function_call(name=tool, args=arguments)


def _ops(request: str, results: Results) -> types.Part:
    if not (told := _REMEMBER.fullmatch(request)):
        if "recall" in results:
            return types.Part(text=results["recall"]["result"])
        return _call("recall", query=request)
    steps = [_call("remember", text=told["fact"], importance=0.7)]
    if fact := _FACT.fullmatch(told["fact"]):
        name, role = fact["name"], fact["role"]
        properties = {"city": fact["city"]} if fact["city"] else {}
        steps = [
            _call("store_entity", name=name, kind=role, properties=properties),
            _call("relate_entities", a="Owner", type=f"HAS_{role.upper()}", b=name),
            _call("remember", text=told["fact"], about=[name], importance=0.8),
        ]
    if len(results) < len(steps):
        return steps[len(results)]
    return types.Part(text=" ".join(result["result"] for result in results.values()))


def _inbox(request: str, results: Results) -> types.Part:
    if "approved" in request.lower() and request.lower().startswith("send"):
        if "send_approved_emails" not in results:
            return _call("send_approved_emails")
        sent = [f"Sent:\n{email}" for email in results["send_approved_emails"]["sent"]]
        return types.Part(text="\n".join(sent) or "No approved email is waiting to be sent.")
    if not (email := _EMAIL.search(request)):
        return types.Part(text="To whom? Try: Draft an email to Acme about the next delivery.")
    if "recall" not in results:
        return _call("recall", query=email["to"])
    known = _FIRST_ENTITY.match(results["recall"]["result"])
    to = known[1] if known else email["to"]
    draft = (
        f"To: {to}\n\nHello,\n\nI am writing {email['topic'] or 'to get in touch'}.\n\nThank you"
    )
    if "request_approval" not in results:
        return _call("request_approval", text=draft)
    return types.Part(text=f"{draft}\n\n{results['request_approval']['result']}")
