"""Whether a part runs in shadow: its own `shadow=`, or else `AMBIT_SHADOW`."""

from __future__ import annotations

import logging
import os
from collections.abc import Hashable

from agentambit._util.caching import Cache
from agentambit.errors import InvalidInput

log = logging.getLogger("agentambit")
_VALUES = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("", "0", "false", "no", "off"), False),
}
_said: Cache[Hashable, bool] = Cache()


def in_shadow(shadow: bool | None = None) -> bool:
    """Whether shadow is on: `shadow` if it is given, and otherwise `AMBIT_SHADOW`.

    Raises:
        InvalidInput: If either is neither clearly on nor clearly off.
    """
    if shadow is not None:
        if not isinstance(shadow, bool):  # "false" would be truthy
            raise InvalidInput(f"shadow must be True or False, not {shadow!r:.40}")
        return shadow
    text = os.environ.get("AMBIT_SHADOW", "")
    if (is_on := _VALUES.get(text.strip().lower())) is None:
        raise InvalidInput(f"AMBIT_SHADOW must be 1 or 0, not {text!r:.40}")
    return is_on


def shadows(part: object, shadow: bool | None, wraps: object = None) -> bool:
    """Whether a `part` that was given `shadow` and `wraps` defers to that store of the app's.

    Without one, Ambit is the store. `AMBIT_SHADOW` then leaves the part as it is, and says so.

    Raises:
        InvalidInput: For `shadow=True` with nothing to defer to.
    """
    if not in_shadow(shadow):
        return False
    if wraps is not None:
        return True
    name = getattr(part, "__name__", type(part).__name__)
    if shadow:
        raise InvalidInput(
            f"shadow=True needs a store of your own to answer, and {name} wraps none"
        )
    say_once(name, f"AMBIT_SHADOW is set, but {name} wraps no store: it still enforces")
    return False


def hooks_in_shadow(hooks: object, shadow: bool | None) -> bool:
    """As `in_shadow`, for `hooks` that store nothing and were given `shadow`. If so, it says so."""
    if is_on := in_shadow(shadow):
        name = type(hooks).__name__
        say_once(name, f"{name} is in shadow: nothing is enforced by it, and it changes no prompt")
    return is_on


def say_once(about: Hashable, text: str) -> None:
    """Log a `text` as a warning, unless this process has said something `about` the same."""
    if not _said.get(about):
        _said.put(about, True)
        log.warning("%s", text)
