"""A Python function as a tool: what a model is shown of it, and calling it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import msgspec

from agentambit.errors import AmbitError, InvalidInput
from agentambit.tools.results import ToolResult, explain
from agentambit.tools.schemas import portable_schema
from agentambit.tools.toolbox import Toolbox


class Tool:
    """A function that a model can call, with its name, description and JSON schema.

    Args:
        function: Takes a `Toolbox` and then the model's arguments, and returns text. Its name,
            docstring and annotations are what the model is shown.
        namespace: Where it works unless the app names a namespace. By default, the host's own.
    """

    def __init__(self, function: Callable[..., str], namespace: str | None = None) -> None:
        self.function, self.namespace = function, namespace
        self.name = function.__name__
        self.description = inspect.getdoc(function) or ""

    @cached_property
    def signature(self) -> inspect.Signature:
        """The parameters that a model fills in."""
        whole = inspect.signature(self.function, eval_str=True)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        fields = [
            (p.name, p.annotation) if p.default is p.empty else (p.name, p.annotation, p.default)
            for p in self.signature.parameters.values()
        ]
        return msgspec.defstruct(self.name, fields, forbid_unknown_fields=True)

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments, in the subset that model providers share."""
        return portable_schema(self._arguments)

    def call(self, box: Callable[[], Toolbox], arguments: Mapping[str, Any]) -> ToolResult:
        """Check a model's arguments and run the function.

        Args:
            box: Returns the toolbox. It is called only once the arguments have passed.
            arguments: What the model filled in, by name.

        Returns:
            The result. Refusals, outages and bad arguments are not raised: they become error
            results that a model can act on.
        """
        try:
            try:
                checked = msgspec.convert(dict(arguments), self._arguments, strict=False)
            except msgspec.ValidationError as error:
                raise InvalidInput(str(error)) from None
            return ToolResult(self.function(box(), **msgspec.structs.asdict(checked)))
        except AmbitError as error:
            return ToolResult(explain(error), is_error=True)
