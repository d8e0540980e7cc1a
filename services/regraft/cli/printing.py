"""How commands print."""

from typing import Annotated

from cyclopts import Parameter
from pydantic_core import to_json

Json = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON.")]


def print_json(value: object) -> None:
    print(to_json(value, indent=2, inf_nan_mode="null").decode())


def print_lines(lines: list[str]) -> None:
    print("\n".join(map(printable, lines)))


def printable(text: str) -> str:
    """A merchant's name can hold a terminal's control codes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
