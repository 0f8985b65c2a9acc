"""What adapters need around `compare: meaning`: judges, statements and notices."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial

from agentambit._util.event_loop import is_off_loop, on_loop
from agentambit.client.entry import Entry
from agentambit.client.notices import contradiction_lines
from agentambit.errors import Unavailable
from agentambit.meaning import ChatJudge, JudgeLike, Pair, Relation
from agentambit.meaning.judges import as_judge
from agentambit.meaning.panel import Panel
from agentambit.model import Contradiction, Side, Version
from agentambit.model.statements import Statement, sentences

_TIMEOUT_SEC = 30
_QUESTION = re.compile(r"""\?["'”’)*_!]{0,3}(\s|$)|？""")
_WORD = re.compile(r"[^\W_]+")
_SMALL_TALK = frozenset(
    """a afternoon again all am an and any anything are ask assist bad be bye can cannot course day
    do doing else evening feel feeling fine for free glad go good goodbye great happy have hear
    hello help here hey hi how i if is it just know let ll lot m me meet more morning much my need
    nice night no not of ok okay on please pleasure problem questions re really right s so sorry
    sounds sure t thank thanks that the there to today too very welcome well will with worries yes
    you your""".split()  # noqa: SIM905
)


def async_judge(ask: Callable[[str], Awaitable[object]]) -> ChatJudge:
    """A judge for a model client that may be bound to the app's event loop.

    Args:
        ask: Returns the model's answer to a prompt. It runs on the loop that is waiting for the
            write in `off_loop`, or else on one of its own.
    """

    async def in_time(prompt: str) -> object:
        return await asyncio.wait_for(ask(prompt), _TIMEOUT_SEC)

    def asking(prompt: str) -> object:
        return on_loop(in_time(prompt)) if is_off_loop() else asyncio.run(in_time(prompt))

    return ChatJudge(asking, _TIMEOUT_SEC)


class Screen:
    """Thins out a write's `similar` keys behind a server, which cannot call the app's judge.

    Args:
        judge: The app's judge.
    """

    def __init__(self, judge: JudgeLike) -> None:
        self._judge, self._panel = as_judge(judge), Panel()

    def conflicting(self, earlier: Mapping[str, str], new: str) -> list[str]:
        """The keys of the `earlier` texts that the judge does not clear against a `new` one."""
        pairs = [Pair(Statement(text), Statement(new)) for text in earlier.values()]
        said: dict[str, Relation] = {}
        if pairs:
            try:
                answers = self._panel.ask(self._judge, partial(self._judge.relate, pairs))
                said = dict(zip(earlier, answers, strict=False))
                self._panel.report(None)
            except Unavailable as error:
                self._panel.report(error, "Similar memories are flagged until it is back")
        return [key for key in earlier if said.get(key) in (None, Relation.CONTRADICTS)]


def asserted(text: str) -> str:
    """The `text` of a conversation's turn without its questions, or its English small talk."""

    def says_nothing(sentence: str) -> bool:
        words = _WORD.findall(sentence.lower())
        return bool(_QUESTION.search(sentence)) or _SMALL_TALK.issuperset(words)

    def kept(line: str) -> str:
        whole = [each.text for each in sentences(line)]
        left = [each for each in whole if not says_nothing(each)]
        return line if left == whole else " ".join(left)

    return "\n".join(map(kept, text.splitlines())).strip()


def notice_without(entry: Entry, hidden: Collection[str]) -> str:
    """The notice of an `entry`, less its contradictions with the `hidden` keys."""
    notice = entry.notice or ""
    for each in entry.contradictions:
        if each.earlier.key in hidden or each.later.key in hidden:
            notice = notice.replace("\n".join(contradiction_lines(entry.namespace, each)), "")
    return "\n".join(filter(None, notice.split("\n")))


def similar_notice(*memories: tuple[Entry, str]) -> str:
    """The notice for two `memories`, each an entry and its text, that are known only as similar."""
    earlier, later = (
        Side(e.key, "", Version(e.agent_id, version=e.version, written_at=e.written_at), text)
        for e, text in sorted(memories, key=lambda each: (each[0].written_at, each[0].key))
    )
    namespace = memories[0][0].namespace
    return "\n".join(contradiction_lines(namespace, Contradiction("", earlier, later)))
