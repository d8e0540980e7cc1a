"""`regraft lookup`."""

import getpass
import sys
from dataclasses import asdict
from typing import Annotated, Any

from cyclopts import Parameter, validators

from regraft.cli.config_option import Config
from regraft.cli.model_option import open_model
from regraft.cli.printing import Json, print_json, print_lines
from regraft.console.masking import Mask
from regraft.durations import utc
from regraft.errors import RegraftError
from regraft.input_fields import MASK
from regraft.model.describe import percent
from regraft.operations.lookups import Logged, history_of
from regraft.privacy import masked
from regraft.profiles import CARD
from regraft.settings import load_settings

_LINE = "{time:20}  {verdict:7}  {chance:>7}  {amount:>12}  {version:>7}  {id}"
_TITLES = {
    name: name.capitalize() for name in ("time", "verdict", "chance", "amount", "version", "id")
}


def lookup(
    *refused: Annotated[str, Parameter(show=False)],
    entity: str = CARD,
    last: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 50,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the logged decisions on one card. It is asked for, or read from standard input.

    Parameters
    ----------
    entity
        Another entity in the card's place, such as a merchant, by its name in the model.
    last
        How many of the latest to show.
    """
    if refused:
        raise RegraftError(
            "give the card at the prompt or on standard input. An argument stays in your shell's "
            "history, and other users can see it."
        )
    settings = load_settings(config)
    found = history_of(settings, entity, _read_value(entity), last)
    # Only a model says which field is the amount.
    mask = Mask(settings, open_model(None, config) if settings.console.mask else None)
    decisions = [shown(each, mask) for each in found.decisions]
    if as_json:
        print_json({"total": found.total, "decisions": decisions, "caveats": found.caveats})
        return
    count = f"{found.total:,}" if found.total <= last else f"The latest {last:,} of {found.total:,}"
    table: list[dict[str, Any]] = [_TITLES, *map(_cells, decisions)] if decisions else []
    total = f"{count} decision(s) on this {entity}."
    print_lines([*(_LINE.format(**row) for row in table), total, *found.caveats])


def shown(decision: Logged, mask: Mask) -> dict[str, Any]:
    hidden = {"id": mask.hides_id, "time_ms": mask.hides_time, "amount": mask.hides_amount}
    return asdict(decision) | {name: None for name, is_hidden in hidden.items() if is_hidden}


def _cells(decision: dict[str, Any]) -> dict[str, object]:
    return {
        "time": _time(decision["time_ms"]),
        "verdict": "flagged" if decision["flagged"] else "passed",
        "chance": percent(decision["probability"]),
        "amount": MASK if decision["amount"] is None else f"{decision['amount']:,.2f}",
        "version": decision["model_version"],
        "id": MASK if decision["id"] is None else decision["id"],
    }


def _time(time_ms: int | None) -> str:
    try:
        return MASK if time_ms is None else utc(time_ms)
    except (ValueError, OverflowError, OSError):
        return "out of range"


def _read_value(entity: str) -> str:
    if sys.stdin.isatty():
        value = getpass.getpass(f"The {masked(entity)}, as the messages spell it: ")
    else:
        value = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").rstrip("\r\n")
    if not value:
        raise RegraftError(f"no {masked(entity)} was given, at the prompt or on standard input")
    return value
