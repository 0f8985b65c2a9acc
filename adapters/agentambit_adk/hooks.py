"""Standing in front of the methods of a service that the application holds and calls itself."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from functools import wraps
from typing import Any

_inside: ContextVar[frozenset[str]] = ContextVar("agentambit.adk.inside", default=frozenset())


def intercept(service: object, kind: str, front: object, names: Iterable[str]) -> None:
    """Send calls of these methods, on this one service, to the same methods of `front`."""
    for name in names:
        if (stock := getattr(service, name, None)) is not None:
            vars(service)[name] = _intercepted(stock, kind, getattr(front, name))


def _intercepted(
    stock: Callable[..., Awaitable[Any]], kind: str, governed: Callable[..., Awaitable[Any]]
) -> Callable[..., Awaitable[Any]]:
    @wraps(stock)
    async def method(*args: Any, **kwargs: Any) -> Any:
        return await (stock if kind in _inside.get() else governed)(*args, **kwargs)

    return method


def intercept_classes(
    base: type,
    kind: str,
    names: Collection[str],
    front_for: Callable[[Any, str, Iterable[Any]], object | None],
) -> None:
    """As `intercept`, for every subclass of `base`, present or to come.

    `front_for` is given the service, the method's name and the call's arguments. Without a front
    the call is stock.
    """

    def intercepted(stock: Callable[..., Awaitable[Any]], name: str) -> Any:
        @wraps(stock)
        async def method(service: object, /, *args: Any, **kwargs: Any) -> Any:
            if kind not in _inside.get() and (
                front := front_for(service, name, (*args, *kwargs.values()))
            ):
                return await getattr(front, name)(*args, **kwargs)
            return await stock(service, *args, **kwargs)

        return method

    def cover(service: type[Any]) -> None:
        for name in names:
            if inspect.iscoroutinefunction(stock := vars(service).get(name)):
                setattr(service, name, intercepted(stock, name))
        for subclass in service.__subclasses__():
            cover(subclass)

    def on_subclass(service: type, /, **options: Any) -> None:
        super(base, service).__init_subclass__(**options)  # type: ignore[arg-type]
        cover(service)

    cover(base)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[assignment,method-assign]


async def call_stock(service: object, kind: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the service's own method. So are the calls that it makes to services of its kind."""
    token = _inside.set(_inside.get() | {kind})
    try:
        return await getattr(service, name)(*args, **kwargs)
    finally:
        _inside.reset(token)
