"""Edits a YAML list in place, by the offsets of its nodes, so that all else stays as written."""

import json
import re
import textwrap
from typing import Any

import yaml
from yaml import MappingNode, Node, SequenceNode


def parse(text: str) -> SequenceNode | None:
    """Nodes, not values: a tag such as DSH's `!!js` is neither run nor refused."""
    try:
        root: Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            raise ValueError(f"{error.problem} at line {error.problem_mark.line + 1}") from None
        raise ValueError(str(error).partition("\n")[0]) from None
    if root is None or root.start_mark.index == root.end_mark.index:
        return None
    if not isinstance(root, SequenceNode):
        raise ValueError("the top level must be a list")
    return root


def field(node: Node | None, name: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((value for key, value in pairs if key.value == name), None)


def strings(node: Node | None) -> Any:
    """The node's value, with every scalar as a string."""
    if isinstance(node, MappingNode):
        return {str(key.value): strings(value) for key, value in node.value}
    if isinstance(node, SequenceNode):
        return [strings(item) for item in node.value]
    return node and node.value


def append(text: str, value: object) -> str:
    root = parse(text)
    block = yaml.safe_dump([value], sort_keys=False, allow_unicode=True, width=float("inf"))
    if root is None:
        return _whole_lines(text) + block
    start, end = root.start_mark.index, _end(root)
    if not root.flow_style:
        end = _line_end(text, end)
        indent = " " * (_dash(text, root.value[0]) - _line_start(text, root.value[0]))
        return _whole_lines(text[:end]) + textwrap.indent(block, indent) + text[end:]
    if root.value:
        last = _end(root.value[-1])
        return f"{text[:last]}, {_flow(value)}{text[last:]}"
    rest = text[start + 1 : end - 1] + text[end:]  # `[]` gives way, but not its comments
    return _whole_lines(text[:start] + (rest if rest.strip() else "")) + block


def replace(text: str, node: Node, value: object) -> str:
    return text[: node.start_mark.index] + _flow(value) + text[_end(node) :]


def remove(text: str, parent: SequenceNode, item: Node) -> str:
    start, end = item.start_mark.index, _end(item)
    if not parent.flow_style:
        filler = "[]\n" if len(parent.value) == 1 else ""  # or it would be a list no more
        return text[: _line_start(text, item)] + filler + text[_line_end(text, end) :]
    if comma := re.match(r"((?:\s|#.*)*),", text[end:]):
        return text[:start] + comma[1] + text[end + comma.end() :]
    return re.sub(r", \Z", "", text[:start]) + text[end:]


def _flow(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _end(node: Node) -> int:
    """A block's own end mark lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return max(_end(node.value[-1][1]), _end(node.value[-1][0]))
    if isinstance(node, SequenceNode) and not node.flow_style:
        return _end(node.value[-1])
    return int(node.end_mark.index)


def _dash(text: str, item: Node) -> int:
    dashes = re.finditer(r"^ *-(?=\s)", text[: item.start_mark.index], re.MULTILINE)
    return max((found.end() - 1 for found in dashes), default=0)


def _line_start(text: str, item: Node) -> int:
    return text.rfind("\n", 0, _dash(text, item)) + 1


def _line_end(text: str, offset: int) -> int:
    return text.find("\n", offset - 1) + 1 or len(text)


def _whole_lines(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"
