"""Patches: a JSON value that turns one value into another, and is about as long as the change.

It is `{name: patch}` for an object's changed fields, and `[[start, end, new], ...]` for the
slices of a text or a list. `["=", value]` replaces a whole value, and `null` removes a field.
"""

from __future__ import annotations

from typing import Any

import msgspec

from agentambit.model.matching import changed_lines, changed_text
from agentambit.model.parts import ABSENT
from agentambit.model.values import equal

_encode = msgspec.json.Encoder().encode


def patch_between(old: Any, new: Any) -> Any:
    """The patch that turns `old` into `new`."""
    if type(old) is type(new) is dict:
        pairs = ((name, old.get(name, ABSENT), new.get(name, ABSENT)) for name in old | new)
        return {name: patch_between(was, now) for name, was, now in pairs if not equal(was, now)}
    if type(old) is type(new) is str:
        new += "\n"
        hunks = changed_text(old + "\n", new)
    elif type(old) is type(new) is list:
        hunks = changed_lines(list(map(_encode, old)), list(map(_encode, new)))
    else:
        return None if new is ABSENT else ["=", new]
    return [[start, end, new[new_start:new_end]] for start, end, new_start, new_end in hunks]


def patched(old: Any, patch: Any) -> Any:
    """What a `patch` makes of `old`."""
    if patch is None:
        return ABSENT
    if type(patch) is dict:
        new = old | {name: patched(old.get(name, ABSENT), each) for name, each in patch.items()}
        return {name: value for name, value in new.items() if value is not ABSENT}
    if patch[:1] == ["="]:
        return patch[1]
    whole, at = old + "\n" if type(old) is str else old, 0
    pieces: list[Any] = []
    for start, end, new in patch:
        pieces += whole[at:start], new
        at = end
    pieces.append(whole[at:])
    return "".join(pieces)[:-1] if type(old) is str else [x for each in pieces for x in each]
