"""Real agents on a chat client that follows a script."""

import inspect
from uuid import uuid4

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
)


def call(tool, **arguments):
    return Content.from_function_call(uuid4().hex, tool, arguments=arguments)


def sets(path, value):
    return call("ambit_set", path=path, value=value)


def gets(path):
    return call("ambit_get", path=path)


def text_of(messages):
    contents = (content for message in messages for content in message.contents)
    return "\n".join(str(each.text or each.result or each.arguments) for each in contents)


class Model(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Each reply is a text, a call, a list of calls, or a function that returns one of those."""

    def __init__(self, *replies):
        super().__init__()
        self.replies, self.seen, self.instructions = list(replies), [], []

    @property
    def prompt(self):
        return text_of(self.seen[-1])

    @property
    def results(self):
        contents = (content for message in self.seen[-1] for content in message.contents)
        return [each.result for each in contents if each.type == "function_result"]

    async def _reply(self, messages):
        self.seen.append(list(messages))
        reply = self.replies.pop(0) if self.replies else "ok"
        reply = reply() if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, str):
            return [Content.from_text(reply)]
        return reply if isinstance(reply, list) else [reply]

    def _inner_get_response(self, *, messages, stream, options, **_):
        self.instructions.append(options.get("instructions"))

        async def whole():
            return ChatResponse(messages=[Message("assistant", await self._reply(messages))])

        async def updates():
            yield ChatResponseUpdate(role="assistant", contents=await self._reply(messages))

        return self._build_response_stream(updates()) if stream else whole()


def agent(name, *replies, providers=(), **options):
    return Agent(Model(*replies), name=name, context_providers=list(providers), **options)


async def run(runner, message="What about BTC?", stream=False, **options):
    """Run an agent or a workflow to its end."""
    if stream:
        return await runner.run(message, stream=True, **options).get_final_response()
    return await runner.run(message, **options)
