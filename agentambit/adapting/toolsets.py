"""`memory_tools` and `knowledge_tools`, for any framework that can convert a `BoundTool`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from agentambit import knowledge
from agentambit._util.event_loop import off_loop
from agentambit.adapting.binding import Binding
from agentambit.adapting.calls import NO_CALL, CallInfo, IdSource
from agentambit.adapting.inheriting import InheritedBinding
from agentambit.adapting.opening import WorkspaceLike
from agentambit.adapting.shadowing.switch import shadows
from agentambit.meaning import JudgeLike
from agentambit.tools import MEMORY_TOOLS, Tool, Toolbox, ToolResult

if TYPE_CHECKING:
    from agentambit.rooms import Turn

T = TypeVar("T")


class BoundTool(NamedTuple):
    """A tool that acts as whichever agent calls it. `tool` has its name, description and schema."""

    tool: Tool
    binding: InheritedBinding
    agent_id: str | None = None
    namespaces: tuple[str, ...] = ()

    def run(
        self,
        arguments: Mapping[str, Any],
        call: CallInfo | None = None,
        parent: Binding | None = None,
        opened: Collection[str] = (),
    ) -> ToolResult:
        """Run the tool. Refusals, outages and bad arguments come back as error results.

        Args:
            arguments: What the model passed.
            call: Who is calling, for a framework that says so only in a tool's own context.
            parent: The binding to inherit from, likewise.
            opened: Paths that the model may use although their namespace is closed to it.
        """

        def box() -> Toolbox:
            binding = self.binding(parent)
            agent = binding.handle(self.agent_id, call=call)
            return binding.toolbox(agent, self.namespaces)._replace(opened=opened)

        return self.tool.call(box, arguments)

    async def arun(self, arguments: Mapping[str, Any], **context: Any) -> ToolResult:
        """`run` from async code, with the same `arguments` and `context`."""
        return await off_loop(self.run, arguments, **context)


class Toolset(Generic[T]):
    """Makes one framework's tools. An adapter exports its two methods as functions.

    Args:
        convert: Turns a `BoundTool` into the framework's own kind of tool.
        namespace: Where the notes of this framework's models go by default.
        current_call: As for `Binding`.
        parent: Returns the binding that the tools take their workspace, project and user from.
        once: As for `InheritedBinding`.
        judge_of: Turns a `judge=`, which may be the framework's chat model, into a binding's.
    """

    def __init__(
        self,
        convert: Callable[[BoundTool], T],
        namespace: str,
        current_call: Callable[[], CallInfo] = lambda: NO_CALL,
        parent: Callable[[], Binding | None] | None = None,
        once: bool = False,
        judge_of: Callable[[Any], JudgeLike | None] = lambda judge: judge,
    ) -> None:
        self._convert, self._namespace, self._judge_of = convert, namespace, judge_of
        self._current_call, self._parent, self._once = current_call, parent, once

    def memory_tools(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str | None = None,
        namespaces: Iterable[str] = (),
        agent_id: str | None = None,
        tools: Iterable[Tool] = MEMORY_TOOLS,
        judge: object = None,
    ) -> list[T]:
        """Give a model `ambit_get`, `ambit_set`, `ambit_list`, `ambit_history` and `ambit_resolve`.

        Agents can share one list. What is left out is taken from the adapter that governs the run.

        Args:
            workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
            project_id: The project, or a function that returns it. `acting_as` overrides it.
            user_id: The end user, likewise.
            namespace: Where the model's notes go: any path that starts with no namespace. It is
                declared on first use.
            namespaces: Other declared namespaces that the model may use. It reaches no others.
            agent_id: Whom the tools act as. By default, the agent that calls them.
            tools: Other `agentambit.tools.Tool`s to convert instead, such as
                `agentambit.documents.FILE_TOOLS`.
            judge: Finds contradictions between the notes.

        Returns:
            The tools, in the framework's own form.
        """

        shadows(self.memory_tools, None)

        def bind(own: str, parent: Binding | None) -> Binding:
            ids, judged_by = (own, workspace, project_id, user_id), self._judge_of(judge)
            return Binding(*ids, current_call=self._current_call, parent=parent, judge=judged_by)

        named = (namespaces,) if isinstance(namespaces, str) else tuple(namespaces)

        @cache
        def binding_of(own: str) -> InheritedBinding:
            binding = InheritedBinding(
                partial(bind, own), self._parent or (lambda: None), self._once
            )
            if self._parent is None:
                binding()  # nothing can be inherited, so a mistake is raised now
            return binding

        homes = ((tool, namespace or tool.namespace or self._namespace) for tool in tools)
        return [
            self._convert(BoundTool(tool, binding_of(own), agent_id, named)) for tool, own in homes
        ]

    def seat_tools(self, turn: Turn) -> list[T]:
        """The file tools of the seat whose `turn` it is, in the framework's own form."""
        seat, me = turn.seat, turn.memory
        if seat.files is None:
            return []
        ids = turn.workspace, me.project_id, me.user_id
        return self.memory_tools(*ids, namespace=seat.files, agent_id=seat.name, tools=seat.tools)

    def knowledge_tools(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = knowledge.NAMESPACE,
        agent_id: str | None = None,
        judge: object = None,
    ) -> list[T]:
        """Give a model `store_entity`, `relate_entities`, `remember`, `recall`, `request_approval`.

        Args:
            workspace: As for `memory_tools`.
            project_id: Likewise.
            user_id: Likewise.
            namespace: Where the graph is kept. It is declared on first use.
            agent_id: As for `memory_tools`.
            judge: Finds contradictions between the episodes.

        Returns:
            The tools, in the framework's own form.
        """
        ids, tools = (workspace, project_id, user_id), knowledge.KNOWLEDGE_TOOLS
        return self.memory_tools(
            *ids, namespace=namespace, agent_id=agent_id, tools=tools, judge=judge
        )
