"""The shapes of tokens and login links."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from persona_tasks.contract.wire import Request, Shape


class Role(StrEnum):
    OWNER = "owner"
    PERSONA = "persona"
    WORKER = "worker"  # a remote machine


class CreateToken(Request, frozen=True):
    role: Role
    name: Annotated[str, Meta(max_length=64)] = ""


class OneToken(Request, frozen=True):
    token_id: Annotated[str, Meta(max_length=64)]


class TokenInfo(Shape, frozen=True, kw_only=True):
    token_id: str
    role: Role
    name: str
    created_at: int
    expires_at: int | None  # only a browser's login expires


class NewToken(TokenInfo, frozen=True, kw_only=True):
    token: str


class TokenList(Shape, frozen=True):
    items: list[TokenInfo]


class LoginLink(Shape, frozen=True):
    url: str
    expires_at: int
