"""Reading and changing files as whoever is calling, with only what a model is shown as read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from deepagents.backends.protocol import ReadResult
from deepagents.backends.utils import TOOL_RESULT_TOKEN_LIMIT
from deepagents.middleware import subagents
from langgraph.config import get_config

from agentambit import Agent, Blocked, Entry, Kind, Receipt
from agentambit.adapting import Documents, Memory, Write, as_file, withheld_notices
from agentambit.model.config import Dimension
from agentambit.tools import outcome_of
from agentambit_langchain.caller import call_of, current_task, reader_of
from agentambit_langchain.files.answers import window
from agentambit_langchain.files.pages import PartialReads
from agentambit_langchain.internals import DEEPAGENTS, READ
from agentambit_langchain.notices import keep_for
from agentambit_langchain.runs import Task

DEEPAGENTS.require(subagents, "_FORKED_CONTEXT_KEY")
_FORKED = subagents._FORKED_CONTEXT_KEY
_MOST_SHOWN = TOOL_RESULT_TOKEN_LIMIT * 4
"""How many characters of a page `read_file` passes on."""
_LOADS_MEMORY, _LISTS_SKILLS = "MemoryMiddleware.before_agent", "SkillsMiddleware.before_agent"


class Access:
    """One call's way to the files of its scope."""

    def __init__(self, memory: Memory, partial: PartialReads) -> None:
        self._memory, self._binding, self._partial = memory, memory.binding, partial
        self.agent: Agent = memory.binding.handle()

    def _settle(self, key: str) -> str:
        """Take in what a person has done to a file, and return its entry's path."""
        path = self._memory.path(key)
        if self._memory.guard:
            self._memory.guard.settle(self.agent, [path])
        return path

    def _seen(self, path: str) -> int | None:
        """The version that the model has. A forked sub-agent starts with its parent's prompt."""
        seen = self.agent.seen(path)
        if seen is None and (task := current_task()) and (parent := task.invocation.caller):
            config = get_config()
            with suppress(KeyError):  # it is no deep agent
                if config["configurable"][READ]([_FORKED]).get(_FORKED):
                    return self._binding.handle(call=call_of(parent, config)).seen(path)
        return seen

    # Reading

    def _peek(self, key: str) -> Entry | None:
        self._settle(key)
        return self._memory.documents(self.agent).read(key, peek=True)

    def _read(self, path: str) -> Entry | None:
        entry = self.agent.read(path, per_user=True)
        if entry and entry.notice:
            self._binding.notices.tell(entry.notice)
        return entry and as_file(entry)

    def read(self, key: str, offset: int, limit: int) -> ReadResult | None:
        """Some lines of a file, or None if there is no such file."""
        is_on_disk = self._memory.guard is not None
        if (offset > 0 or limit <= 0) and (entry := self._peek(key)):
            result = window(entry, offset, limit, is_on_disk)
            if result.error or result.no_lines_requested:  # nothing is shown, so nothing is read
                return result
        path = self._settle(key)
        seen_before = self._seen(path)
        if (entry := self._read(path)) is None:
            return None
        result = window(entry, offset, limit, is_on_disk)
        page = result.file_data["content"][:_MOST_SHOWN] if result.file_data else ""
        if result.start_line and len(page) < len(entry.value):
            self._partial.note(self.agent, entry, page, seen_before)
        else:
            self._partial.forget(self.agent, path)
        return result

    def download(self, key: str) -> Entry | None:
        """Load a whole file, which for a list of skills puts only its front matter in a prompt."""
        node = (task := current_task()) and task.node
        try:
            if node != _LISTS_SKILLS:
                self._partial.forget(self.agent, path := self._settle(key))
                return self._read(path)
            entry = self._peek(key)
        except Blocked as error:
            if node not in (_LOADS_MEMORY, _LISTS_SKILLS) or not _is_withheld(error):
                raise
            self._tell_withheld([key])  # an error would end the run before any model could hear it
            return None
        if entry and entry.dispute and len({_front(c.value) for c in entry.dispute.claims}) > 1:
            self._tell(entry)
        return entry

    def glance(self, keys: list[str]) -> Sequence[Entry]:
        """Load files to search them."""
        page = self.agent.entries(self._binding.namespace, keys=keys, peek=True)
        self._tell_withheld(page.withheld)
        return [*map(as_file, page)]

    def show_lines(self, entries: Iterable[Entry]) -> None:
        """Note that the model is given some lines of these files, which is no read of them."""
        rule = self._binding.rules()[self._binding.namespace]
        for entry in entries:
            self._tell(entry)
            if rule.for_key(entry.key).on_spill:  # the handle has to know the text that it guards
                self.agent.history(entry.path, after=entry.version - 1, upto=entry.version)

    def _tell(self, entry: Entry) -> None:
        """Have the caller's models told of a file that they have not read, while that is due."""
        self._binding.notices.tell(entry.notice)
        if entry.notice and (task := current_task()):
            self._follow(task, entry.path)

    def _follow(self, task: Task, path: str) -> None:
        task.invocation.run.standing.note(reader_of(task), self._binding, self.agent, path)

    def _tell_withheld(self, keys: Sequence[str]) -> None:
        self._binding.notices.tell(*withheld_notices(self._binding.namespace, keys))

    # Writing

    def write(self, key: str, content: str | bytes) -> None:
        Documents(self.agent, self._binding.namespace, self._replace).write(key, content)

    def edit(self, key: str, change: Callable[[str | None], str], quoted: str = "") -> None:
        seen = self._seen(self._settle(key))

        def commit(writes: Sequence[Write]) -> list[Receipt]:
            writes[0].seen = seen  # a forked sub-agent's handle does not know it
            return self._commit(writes)

        Documents(self.agent, self._binding.namespace, commit).update(key, change, quoted=quoted)

    def delete(self, keys: Sequence[str]) -> None:
        self._replace([self.agent.stage(self._memory.path(k), None, Kind.DELETE) for k in keys])

    def _replace(self, writes: Sequence[Write]) -> list[Receipt]:
        """Land writes that replace whole files."""
        for write in writes:
            if write.seen is None:
                write.seen = self._seen(write.path)
            if write.seen is write.fetched is None:
                write.fetched = self._own_latest(write.path)
            self._partial.correct(self.agent, write)
        receipts = self._commit(writes)
        for write, receipt in zip(writes, receipts, strict=True):
            if not receipt.merged:  # the file is what the model wrote
                self._partial.forget(self.agent, write.path)
        return receipts

    def _own_latest(self, path: str) -> int | None:
        """A file's version, if this agent made it. After an edit it still has others' lines."""
        namespace, _, key = path.partition("/")
        page = self.agent.entries(namespace, keys=[key], peek=True)
        return next((each.version for each in page if each.agent_id == self.agent.agent_id), None)

    def _commit(self, writes: Sequence[Write]) -> list[Receipt]:
        """Land the writes. Whoever delegated to the writer hears of a clash too."""
        receipts = self._memory.commit([(self.agent, write) for write in writes])
        for write, receipt in zip(writes, receipts, strict=True):
            for task in self._delegators() if receipt.violation else ():
                self._follow(task, write.path)
                keep_for(task, outcome_of(receipt, write.path))
        return receipts

    def _delegators(self) -> Iterator[Task]:
        """The tasks that the running one works for, and that have the same files."""
        own = task = current_task()
        rule = self._binding.rules()[self._binding.namespace]
        if own is None or not {*rule.dimensions} <= {Dimension.PROJECT, Dimension.USER}:
            return
        while task and (task := task.invocation.caller):
            has_backend = self._binding in task.invocation.backends and rule.admits(task.name)
            if has_backend and task.acting[2:] == own.acting[2:]:
                yield task


def _is_withheld(error: Blocked) -> bool:
    return error.violation.reason == "disputed"


def _front(skill: object) -> str:
    return str(skill).partition("\n---")[0]
