"""A snapshot as Cypher statements or as GraphML, a line at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from agentambit.knowledge.snapshot import ENTITY, Snapshot, Type, as_text
from agentambit.model.values import printable

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GRAPHML_TYPES = {Type.WHOLE: "long", Type.NUMBER: "double", Type.BOOLEAN: "boolean"}
INDEXES = {
    "memgraph": "CREATE INDEX ON :{label}({key});",
    "neo4j": "CREATE INDEX IF NOT EXISTS FOR (n:{label}) ON (n.{key});",
}
"""How each server spells `CREATE INDEX`."""


def cypher(taken: Snapshot, index: str | None = None) -> Iterator[str]:
    """Statements that can be run over an earlier export. `index` is one of `INDEXES`."""
    for table in taken.tables.values():
        if index:
            yield index.format(label=table.label, key=table.key)
    for table in taken.tables.values():
        for row in table.rows:
            properties = ", ".join(f"`{name}`: {_literal(value)}" for name, value in row.items())
            node = _pattern(taken, "n", table.label, row[table.key])
            yield f"MERGE {node} SET n = {{{properties}}};"
    for (kind, label), links in taken.links.items():
        for link in links:
            a, b = (
                _pattern(taken, "a", label, link.source),
                _pattern(taken, "b", ENTITY, link.target),
            )
            author = _literal(link.agent_id)
            yield f"MATCH {a}, {b} MERGE (a)-[r:`{kind}`]->(b) SET r.agent_id = {author};"


def _pattern(taken: Snapshot, variable: str, label: str, key: str) -> str:
    return f"({variable}:{label} {{{taken.tables[label].key}: {_literal(key)}}})"


def _literal(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).replace("e+", "e")
    return json.dumps(as_text(value) if isinstance(value, datetime) else value, ensure_ascii=False)


def graphml(taken: Snapshot) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    yield _key("labels", "node", "_label")
    yield _key("type", "edge", "type")
    yield _key("agent", "edge", "agent_id")
    keys: dict[tuple[str, str], str] = {}
    for table in taken.tables.values():
        for name, kind in table.columns.items():
            keys[table.label, name] = key = f"k{len(keys)}"
            yield _key(key, "node", name, _GRAPHML_TYPES.get(kind, "string"))
    yield '<graph edgedefault="directed">'
    ids: dict[tuple[str, str], str] = {}
    for label, table in taken.tables.items():
        for row in table.rows:
            ids[label, row[table.key]] = node = f"n{len(ids)}"
            data = "".join(_data(keys[label, name], value) for name, value in row.items())
            yield f'<node id="{node}">{_data("labels", label)}{data}</node>'
    for (relation, label), links in taken.links.items():
        for link in links:
            ends = f'source="{ids[label, link.source]}" target="{ids[ENTITY, link.target]}"'
            yield f"<edge {ends}>{_data('type', relation)}{_data('agent', link.agent_id)}</edge>"
    yield "</graph>"
    yield "</graphml>"


def _key(key: str, domain: str, name: str, kind: str = "string") -> str:
    return f'<key id="{key}" for="{domain}" attr.name={quoteattr(name)} attr.type="{kind}"/>'


def _data(key: str, value: Any) -> str:
    """XML has no way to hold most control characters, so they are spelt out."""
    text = _NOT_XML.sub(lambda match: printable(match[0]), as_text(value))
    return f'<data key="{key}">{escape(text, {chr(13): "&#13;"})}</data>'


FORMATS: dict[str, Callable[[Snapshot], Iterator[str]]] = {
    "cypher": cypher,
    **{server: partial(cypher, index=index) for server, index in INDEXES.items()},
    "graphml": graphml,
}
