"""The base of every JSON shape, and the one place where outside values become Structs."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError

MAX_REQUEST_BYTES = 4 * 1024 * 1024

T = TypeVar("T")
S = TypeVar("S", bound=Struct)
Json = dict[str, Any]


def _exactly(pattern: str, length: int) -> Meta:
    # The length matters too: in Python, `$` also matches before a final line feed.
    return Meta(pattern=f"^{pattern}$", max_length=length)


TaskId = Annotated[str, _exactly(ids.TASK_ID, 37)]
DocumentId = Annotated[str, _exactly(ids.DOCUMENT_ID, 36)]
DOCUMENT_NAMES = ("report", "patch", "check", "transcript", "prompt", "briefing")
DocumentRef = Annotated[str, _exactly(f"({ids.DOCUMENT_ID}|{'|'.join(DOCUMENT_NAMES)})", 36)]
Sha256 = Annotated[str, _exactly(ids.SHA256, 64)]
HostId = Annotated[str, Meta(min_length=1, max_length=256)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Line = Annotated[str, Meta(max_length=200)]
Said = Annotated[str, Meta(pattern=r"\S", max_length=1000)]
Id = Annotated[str, Meta(min_length=1, max_length=64)]
Count = Annotated[int, Meta(ge=0, le=2**53)]


_PLAIN_WORDS = {
    r"`str` matching regex '\^(task|doc)-.*'": r"an id like \1- and 32 lowercase hex digits",
    r"`str` matching regex '\^\(doc-.*'": f"a document's id, or {', '.join(DOCUMENT_NAMES)}",
    r"`str` matching regex '\^\[0-9a-f\]\{64.*'": "64 lowercase hex digits",
    r"`str` matching regex '\^\[\^.*'": "a path without NUL",
    r"`str` matching regex '\^\[A-Za-z0-9\]\[.*'": "a model's name, without spaces",
    r"`str` matching regex '\\+S'": "text that is not blank",
}


class Shape(Struct, frozen=True, rename="camel"):
    pass


class Request(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


def to_json(value: Struct) -> Json:
    result: Json = msgspec.to_builtins(value)
    return result


def too_large(max_bytes: int = MAX_REQUEST_BYTES) -> TaskError:
    return TaskError(Code.INVALID, f"The request is larger than {max_bytes:,} bytes. Send less.")


def decode_body(body: bytes) -> Json:
    """Parse a request body. An empty one means no arguments."""
    try:
        return msgspec.json.decode(body or b"{}", type=Json)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TaskError(Code.INVALID, f"Send one JSON object in valid Unicode ({error}).") from None
    except RecursionError:
        raise TaskError(Code.INVALID, "The JSON is nested too deeply. Flatten it.") from None


def refuse_unknown(given: Iterable[str], valid: Iterable[str]) -> None:
    names = list(valid)
    for name in given:
        if name not in names:
            raise TaskError(
                Code.INVALID,
                f"There is no argument {name[:40]!r}. Valid: {', '.join(names) or 'none'}.",
            )


def convert(value: object, shape: type[T], what: str) -> T:
    """Check an outside value against a shape. Numbers and booleans may arrive as strings."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        problem = re.sub(r"`\$\.?", "`", str(error))
        for symptom, plainly in _PLAIN_WORDS.items():
            problem = re.sub(symptom, plainly, problem)
        if wrong := re.fullmatch(r"Invalid enum value .* - at `(.*)`", problem, re.DOTALL):
            problem = f"`{wrong[1]}` is one of {', '.join(_choices(shape, wrong[1]))}"
        named = re.search(r"(?:- at |missing required field |^)`(\w+)[^`]*`(?:$| is one)", problem)
        message = f"{what}: {problem[:300]}. Correct it and try again."
        raise TaskError(Code.INVALID, message, *(named.groups() if named else ())) from None


def _choices(shape: type, path: str) -> list[str]:
    """The values of the enumeration at a path such as `evidence[0].kind`."""
    found: Any = msgspec.inspect.type_info(shape)
    for name in re.findall(r"[A-Za-z]\w*", path):
        found = next(field.type for field in found.fields if field.encode_name == name)
        while inner := _inner_type(found):
            found = inner
    return list(getattr(found, "values", None) or found.cls)


def compose(base: type[S], parts: Iterable[type[Struct] | None]) -> type[S]:
    """A shape of the core with the fields that features add to it."""
    fields = [
        (each.name, each.type, msgspec.field(default=each.default))
        for part in filter(None, parts)
        for each in msgspec.structs.fields(part)
    ]
    made = msgspec.defstruct(
        base.__name__, fields, bases=(base,), module=base.__module__, frozen=True, kw_only=True
    )
    return cast(type[S], made)


def part_of(whole: Struct, part: type[S]) -> S:
    """One feature's fields of a composed shape."""
    names = set(part.__struct_fields__).intersection(whole.__struct_fields__)
    return part(**{name: getattr(whole, name) for name in names})


def _inner_type(kind: Any) -> Any:
    """The type within a list, an annotation or an optional."""
    wrapped = getattr(kind, "item_type", None) or getattr(kind, "type", None)
    return wrapped or getattr(kind, "types", [None])[0]
