"""The private names of a framework that an adapter relies on, checked before they are needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.metadata import version
from inspect import getattr_static, iscoroutinefunction
from typing import Any, NamedTuple

from agentambit.errors import AmbitError


class Internals(NamedTuple):
    """One framework's private names. Without one, memory might go ungoverned and nobody know.

    Args:
        distribution: The framework's name for `pip`.
        oldest: The oldest version that the adapter is tested with.
        newest: The newest one.
    """

    distribution: str
    oldest: str
    newest: str

    def require(self, owner: object, *names: str) -> None:
        """Raise `AmbitError` unless the `owner`, a module, class or object, has all the `names`."""
        for name in (name for name in names if not hasattr(owner, name)):
            raise self.missing(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")

    def private(self, module: str, name: str) -> Any:
        """What a `module` has under a `name`. Raises `AmbitError` if either is missing."""
        try:
            return getattr(import_module(module), name)
        except (ImportError, AttributeError):
            raise self.missing(f"{module}.{name}") from None

    def wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        """Send calls of the function with this `name` on its `owner` to `around`.

        That is given the function, and then the call's arguments, `self` included.
        """
        self.require(owner, name)
        stock = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            return around(stock, *args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await around(stock, *args, **kwargs)

        wrapper = wraps(stock)(acall if iscoroutinefunction(stock) else call)
        is_static = isinstance(getattr_static(owner, name), staticmethod)
        setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)

    def missing(self, name: str) -> AmbitError:
        """The error for a private `name` that the installed version lacks."""
        return AmbitError(
            f"{self.distribution} {version(self.distribution)} has no {name}, which Ambit relies "
            f"on. Install a tested version: '{self.distribution}>={self.oldest},<={self.newest}'"
        )
