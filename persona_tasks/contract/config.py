"""What the tables of `config.toml` are made of, and how one is checked."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

T = TypeVar("T", bound=Struct)
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
Dollars = Annotated[float, Meta(gt=0, le=1_000_000)]
Command = Annotated[tuple[Text, ...], Meta(min_length=1)]


def convert_table(table: dict[str, Any], shape: type[T], where: str) -> T:
    """Raises ValueError with the key, after `where`, and the cause."""
    valid = shape.__struct_fields__
    for key in table:
        if key not in valid:
            raise ValueError(f"{where}{key}: no such setting here; valid: {', '.join(valid)}")
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `")
        key = key.rpartition("$.")[2].rstrip("`")
        raise ValueError(f"{(where + key).rstrip('.: ')}: {cause}") from None
