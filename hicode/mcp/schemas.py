"""A tool's input schema as a plain object with its references written out: some providers refuse anything else."""

from collections.abc import Iterator
from typing import Any

MOST_REFERENCES = 200


def plain(schema: dict[str, Any]) -> dict[str, Any]:
    body = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    whole = _written_out(body, schema, (), iter(range(MOST_REFERENCES)))
    always = [whole, *_objects(whole.get("allOf"))]
    properties = {
        name: kind if isinstance(kind, dict) else {}
        for part in [*_objects(whole.get("anyOf")), *_objects(whole.get("oneOf")), *always]
        if isinstance(part.get("properties"), dict)
        for name, kind in part["properties"].items()
    }
    lists = [part["required"] for part in always if isinstance(part.get("required"), list)]
    required = [name for name in properties if any(name in names for names in lists)]
    return {"type": "object", "properties": properties, "required": required}


def _objects(parts: object) -> list[dict[str, Any]]:
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []


def _written_out(node: Any, root: dict[str, Any], within: tuple[str, ...], allowance: Iterator[int]) -> Any:
    """A reference to itself, or one too many, becomes a schema that allows anything."""
    if isinstance(node, list):
        return [_written_out(each, root, within, allowance) for each in node]
    if not isinstance(node, dict):
        return node
    if isinstance(pointer := node.get("$ref"), str):
        target = _at(root, pointer) if pointer not in within and next(allowance, None) is not None else {}
        rest = {key: value for key, value in node.items() if key != "$ref"}
        return _written_out(target | rest, root, (*within, pointer), allowance)
    return {key: _written_out(value, root, within, allowance) for key, value in node.items()}


def _at(node: Any, pointer: str) -> dict[str, Any]:
    try:
        for step in pointer.split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return {}
    return node if isinstance(node, dict) and pointer.startswith("#") else {}
