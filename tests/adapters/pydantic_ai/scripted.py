"""Real Pydantic AI agents on scripted models."""

import inspect
import json

from pydantic_ai import Agent
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai_harness import Memory

from agentambit_pydantic_ai import AmbitCapability


def call(tool, **arguments):
    return ToolCallPart(tool, arguments)


def adds(text, file="MEMORY.md"):
    return call("write_memory", content=text, file=file)


def replaces(old, new, file="MEMORY.md"):
    return call("write_memory", content=new, file=file, old_text=old)


def reads(file="MEMORY.md"):
    return call("read_memory", file=file)


class Scripted(FunctionModel):
    """Each step is a text, a call or a list of calls. A function gives one, or only takes time."""

    def __init__(self, *script):
        super().__init__(self.reply, stream_function=self.stream)
        self.script, self.prompts, self.parts = list(script), [], []

    async def reply(self, messages, info):
        requests = [each for each in messages if isinstance(each, ModelRequest)]
        self.parts = [part for request in requests for part in request.parts]
        self.prompts.append("\n".join(text_of(part) for each in messages for part in each.parts))
        step = None
        while not isinstance(step, str | list | ToolCallPart):
            step = self.script.pop(0) if self.script else "ok"
            step = step() if callable(step) else step
            step = await step if inspect.isawaitable(step) else step
        if isinstance(step, str):
            return ModelResponse([TextPart(step)])
        return ModelResponse(step if isinstance(step, list) else [step])

    async def stream(self, messages, info):
        for at, part in enumerate((await self.reply(messages, info)).parts):
            if isinstance(part, TextPart):
                yield part.content
            else:
                yield {at: DeltaToolCall(part.tool_name, json.dumps(part.args))}

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def results(self):
        return [part for part in self.parts if isinstance(part, ToolReturnPart | RetryPromptPart)]

    @property
    def failed(self):
        return any(getattr(result, "outcome", "failed") != "success" for result in self.results)


def text_of(part):
    content = getattr(part, "content", None) or getattr(part, "args", "")
    if isinstance(content, list):
        return "\n".join(str(getattr(each, "content", each)) for each in content)
    return str(content)


def agent(name, store, *script, ambit=True, memory=None, **options):
    """An agent as the manual wires it. `ambit` is its capability, or whether it has one."""
    capabilities = [Memory(store, **memory or {})] if store else []
    capabilities += [AmbitCapability() if ambit is True else ambit] if ambit else []
    return Agent(Scripted(*script), name=name, capabilities=capabilities, retries=9, **options)
