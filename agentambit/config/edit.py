"""Changing `ambit.yaml` without losing its comments."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from agentambit import yamltext
from agentambit.errors import InvalidInput


def with_options(text: bytes, section: Sequence[str], options: Mapping[str, Any]) -> bytes:
    """Set options in a section, creating it if need be. `None` removes an option."""
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    source = text.replace(b"\r\n", b"\n")
    if yamltext.is_null(yamltext.compose(source)):
        source += f"\n{section[0]}:\n".encode()  # comments alone would load as nothing
    try:
        document = place = editor.load(source)
    except YAMLError:
        raise InvalidInput("ambit.yaml is written in a way that needs editing by hand") from None
    for name in section:
        if place.get(name) is None:
            place[name] = CommentedMap()
        place.fa.set_block_style()
        place = place[name]
    for name, value in options.items():
        if value is None:
            place.pop(name, None)
        else:
            place[name] = _inline(value) if isinstance(value, list) else value
    output = io.BytesIO()
    editor.dump(document, output)
    return output.getvalue().replace(b"\n", b"\r\n") if b"\r\n" in text else output.getvalue()


def _inline(items: list[Any]) -> CommentedSeq:
    sequence = CommentedSeq(items)
    sequence.fa.set_flow_style()
    return sequence
