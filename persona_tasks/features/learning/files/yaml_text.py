"""YAML that is read as it is written: `1.10` stays `1.10`, and `no` stays `no`."""

from typing import Any

import yaml

from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.files.entries import File

MAX_CHARS = 64_000

_MAX_DEPTH = 16


class _Bare(str):
    """A number, a flag or a date, which goes out again without quotes."""

    tag: str


class _Loader(yaml.SafeLoader):
    def construct_bare(self, node: yaml.Node) -> _Bare:
        bare = _Bare(self.construct_yaml_str(node))
        bare.tag = node.tag
        return bare


class _Dumper(yaml.SafeDumper):
    def represent_bare(self, bare: _Bare) -> yaml.Node:
        return self.represent_scalar(bare.tag, str(bare))


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_bare)
_Dumper.add_representer(_Bare, _Dumper.represent_bare)


def load(file: File, first_line: int, text: str) -> Any:
    def refusal(mark: Any, problem: str) -> TaskError:
        return file.refusal(first_line + (mark.line if mark else 0), problem)

    if len(text) > MAX_CHARS:
        raise refusal(None, f"YAML may have {MAX_CHARS:,} characters here. Shorten it.")
    try:
        depth = 0
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:  # either can take hours
                problem = f"YAML is read without aliases, {_MAX_DEPTH} levels deep. Simplify it."
                raise refusal(event.start_mark, problem)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        problem = "This is not valid YAML. Put quotes around a value that has a colon."
        raise refusal(getattr(error, "problem_mark", None), problem) from None


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=MAX_CHARS)
