"""`attach`: a team's conversation is kept per project, user and session, and never crosses them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial, update_wrapper
from typing import Any, NamedTuple, TypeVar

from autogen_agentchat.base import ChatAgent, Response, TaskResult, Team

from agentambit import Blocked, InvalidInput
from agentambit.adapting import (
    DEFAULT,
    Acting,
    Binding,
    IdSource,
    WorkspaceLike,
    acting,
    fresh_session,
    off_loop,
    shadows,
)
from agentambit.model.names import check_name
from agentambit_autogen.checkpoints import STAMP, Checkpoints, check_shape
from agentambit_autogen.judging import JudgeSource, judge_of
from agentambit_autogen.members import Member, Runner, forget, members
from agentambit_autogen.state_delta import State
from agentambit_autogen.tenants import HOOKS, TENANT, memories_of, name_ungoverned
from agentambit_autogen.turns import ASSIGNED, Assignment, keeping_ids, refuse_context_functions

NAMESPACE = "autogen-state"
Attached = TypeVar("Attached", bound=Runner)
SessionSource = str | Callable[[], str | None] | None
Method = Callable[..., Any]


async def attach(
    team_or_agent: Attached,
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    session_id: SessionSource = None,
    name: str | None = None,
    *,
    namespace: str = NAMESPACE,
    judge: JudgeSource = None,
    shadow: bool | None = None,
) -> Attached:
    """Restore the state of a team or agent, and save it after each run. Returns its argument.

    Attaching again replaces the earlier attachment.

    Args:
        team_or_agent: Whose conversation to keep.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        session_id: The conversation, likewise. State is restored only for a named one.
        name: Tells apart the teams of one session. By default, the team's own name.
        namespace: Where the state is kept. It is declared on first use.
        judge: As for `AmbitMemory`, for each of the members' that has none of its own.
        shadow: True is refused, since it has no store of the app's to defer to.

    Raises:
        InvalidInput: If it is running, or its saved state is of other participants.
    """
    shadows(attach, shadow)
    if not isinstance(team_or_agent, Team | ChatAgent):
        raise InvalidInput(f"attach takes a team or an agent, not {type(team_or_agent).__name__}")
    name = team_or_agent.name if name is None else name
    check_name("the name", name)
    refuse_context_functions(project_id=project_id, user_id=user_id, session_id=session_id)
    binding = await off_loop(
        Binding, namespace, workspace, project_id, user_id, short_lived=True, kind="state"
    )
    hooks = _Hooks.of(team_or_agent)
    if hooks.own and hooks.own.busy:
        raise InvalidInput(f"{name!r} is running, and cannot be attached again until it stops")
    attachment = hooks.own = _Attachment(team_or_agent, binding, session_id, name)
    attachment.enrol_members()
    name_ungoverned(attachment.members)
    for memory in memories_of(attachment.members):
        await memory._join(*binding.heir, judge_of(judge))
    # Ids that come from a function, or from a later `acting_as`, are first asked for at the run.
    ids = (project_id, user_id, session_id, *acting()[1:])
    if any(ids) and not any(map(callable, ids)):
        async with attachment.serving():
            pass
    return team_or_agent


class _Holder(NamedTuple):
    project_id: str
    user_id: str
    session_id: str | None
    """None unless the caller named one."""


class _Conversation(NamedTuple):
    owner: _Holder
    assignment: Assignment
    checkpoints: Checkpoints


class _Attachment:
    def __init__(self, root: Runner, binding: Binding, session: SessionSource, name: str) -> None:
        self.members = members(root)
        self._standalone = [member for member in self.members if member.standalone]
        self._binding = binding
        self._session = session
        self._name = name
        self._conversation: _Conversation | None = None
        self._entering = asyncio.Lock()
        self.busy = 0

    @property
    def checkpoints(self) -> Checkpoints:
        assert self._conversation is not None
        return self._conversation.checkpoints

    def enrol_members(self) -> None:
        for member in self.members:
            _Hooks.of(member.runner).enrolment = self, member

    def _owner(self) -> _Holder:
        caller = self._binding.handle()
        named = self._session() if callable(self._session) else self._session
        session = acting().session_id or named or None
        return _Holder(caller.project_id or DEFAULT, caller.user_id or DEFAULT, session)

    def names_its_owner(self) -> bool:
        try:
            self._owner()
        except InvalidInput:
            return False
        return True

    def refuse_intruder(self) -> None:
        """One object holds one conversation, so it serves one owner at a time."""
        if self._conversation is None or self._conversation.owner != self._owner():
            raise InvalidInput(
                f"{self._name!r} is running for another project, user or session: "
                "build one for each concurrent caller"
            )

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Hold the caller's own conversation, and nobody else's, for the length of the block."""
        async with self._entering:
            if self.busy:
                self.refuse_intruder()
            self.busy += 1
            try:
                if self.busy == 1:
                    await self._enter(self._owner())
            except BaseException:
                self.busy -= 1
                raise
        try:
            yield
        finally:
            self.busy -= 1
            if not self.busy:
                vars(self.members[0].runner).pop(ASSIGNED, None)

    async def _enter(self, owner: _Holder) -> None:
        self.enrol_members()
        holders = {_Hooks.of(member.runner).holds for member in self.members}
        if self._conversation is None or holders | {self._conversation.owner} != {owner}:
            await self._switch(owner, must_forget=bool(holders - {None, owner}))
        elif await off_loop(self.checkpoints.have_ended):
            await self._switch(owner, must_forget=True)
        assert self._conversation is not None
        vars(self.members[0].runner)[ASSIGNED] = self._conversation.assignment

    async def _switch(self, owner: _Holder, must_forget: bool) -> None:
        session = owner.session_id or fresh_session(self._name)
        caller = self._binding.handle(session_id=session)
        root = self.members[0].runner
        checkpoints = await off_loop(Checkpoints, self._binding, self._name, root, caller)
        stored = []
        if owner.session_id:
            stored = await off_loop(checkpoints.fetch, self._standalone)
        ids = Acting(None, owner.session_id, caller.project_id, caller.user_id)
        self._conversation = _Conversation(owner, Assignment(ids, session), checkpoints)
        try:
            for member, state in stored:
                check_shape(member.runner.name, state, await member.runner.save_state())
            self._hold(_Holder("", "", None))  # until loaded, what they hold is nobody's
            if stored or must_forget:
                await forget(self.members)
            for member in self.members:
                if vars(member.runner).get(TENANT) == "":  # it ran for nobody, before `attach`
                    del vars(member.runner)[TENANT]
            for member, state in stored:
                await member.runner.load_state(state)
        except BaseException:
            self._conversation = None
            raise
        self._hold(owner)

    def _hold(self, owner: _Holder) -> None:
        for member in self.members:
            _Hooks.of(member.runner).holds = owner

    async def save(self) -> None:
        states = [(member, await member.runner.save_state()) for member in self._standalone]
        await self._write(partial(self.checkpoints.save, states))

    async def reset(self, stored_too: bool) -> None:
        if stored_too:
            async with self.serving():
                await self._write(partial(self.checkpoints.erase, self.members))
        self.busy += 1
        try:
            await forget(self.members)
        finally:
            self.busy -= 1
        if not stored_too:
            self._conversation = None

    async def _write(self, commit: Callable[[], None]) -> None:
        try:
            await off_loop(commit)
        except Blocked:
            self._conversation = None  # so the next run starts from what the other process saved
            raise


class _Hooks:
    """Replaces methods of one object, once, and knows which attachment they answer to."""

    def __init__(self, runner: Runner) -> None:
        self.own: _Attachment | None = None
        self.enrolment: tuple[_Attachment, Member]
        self.holds: _Holder | None = None
        """Whose conversation is in the object. None until it has served anyone."""
        self._runner = runner
        hooks: dict[str, Method] = {"save_state": self._save_state, "load_state": self._load_state}
        if isinstance(runner, Team):
            hooks |= {"run_stream": self._stream, "reset": self._reset}
        else:
            hooks |= {
                "on_messages": self._call,
                "on_messages_stream": self._stream,
                "on_reset": self._reset,
            }
        for name, hook in hooks.items():
            stock = getattr(runner, name)
            hooked = partial(hook, stock)
            ours = keeping_ids(hooked) if name.endswith("_stream") else hooked
            setattr(runner, name, update_wrapper(ours, stock))

    @staticmethod
    def of(runner: Runner) -> _Hooks:
        if HOOKS not in vars(runner):
            vars(runner)[HOOKS] = _Hooks(runner)
        hooks: _Hooks = vars(runner)[HOOKS]
        return hooks

    def _in_charge(self) -> _Attachment | None:
        """Its own attachment, unless it is just now a member of another."""
        enrolled = self.enrolment[0]
        return None if enrolled is not self.own and enrolled.busy else self.own

    async def _call(self, stock: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        if (attachment := self._in_charge()) is None:
            return await stock(*args, **kwargs)
        async with attachment.serving():
            response = await stock(*args, **kwargs)
            if attachment.busy == 1:
                await attachment.save()
        return response

    async def _stream(self, stock: Method, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        if (attachment := self._in_charge()) is None:
            async with aclosing(stock(*args, **kwargs)) as stream:
                async for message in stream:
                    yield message
            return
        last = []
        async with attachment.serving():
            async with aclosing(stock(*args, **kwargs)) as stream:
                async for message in stream:
                    # Consumers stop at the result, so it is held back until the state is saved.
                    if isinstance(message, TaskResult | Response):
                        last.append(message)
                    else:
                        yield message
            if attachment.busy == 1:
                await attachment.save()
        for message in last:
            yield message

    async def _reset(self, stock: Method, *args: Any, **kwargs: Any) -> None:
        attachment = self._in_charge()
        if attachment is None or attachment.busy:
            await stock(*args, **kwargs)
        else:
            await attachment.reset(stored_too=attachment.names_its_owner())

    async def _save_state(self, stock: Method) -> State:
        async with self._enrolled() as (attachment, member, _):
            return {**await stock(), STAMP: attachment.checkpoints.stamp(member)}

    async def _load_state(self, stock: Method, state: State) -> None:
        async with self._enrolled() as (attachment, member, by_application):
            before = await self._runner.save_state()
            if isinstance(state, dict):
                await off_loop(attachment.checkpoints.check_stamp, member, state)
            check_shape(self._runner.name, state, before)
            if not by_application:
                await stock(_unstamped(state))
                return
            try:
                await self._replace(stock, member, state)
            except Exception:
                await self._replace(stock, member, before)
                raise
            await attachment.save()

    async def _replace(self, load: Method, member: Member, state: State) -> None:
        # A selector would otherwise keep its old transcript beside the new one.
        await forget([member._replace(standalone=True)])
        await load(_unstamped(state))

    @asynccontextmanager
    async def _enrolled(self) -> AsyncIterator[tuple[_Attachment, Member, bool]]:
        """Its attachment and place, and whether the call comes from outside a run or restore."""
        attachment = self._in_charge() or self.enrolment[0]
        if attachment.busy:
            yield *self.enrolment, False
        else:
            async with attachment.serving():
                yield *self.enrolment, True


def _unstamped(state: State) -> State:
    return {field: value for field, value in state.items() if field != STAMP}
