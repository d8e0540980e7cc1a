"""`regraft score`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from regraft.cli.config_option import Config
from regraft.cli.model_option import model_file, noting_cold_profiles, open_model
from regraft.cli.money_options import AS_TRAINED, MoneyArguments
from regraft.cli.printing import Json, print_json, print_lines
from regraft.offline import scoring
from regraft.offline.ids import repeats, repeats_note
from regraft.offline.tables import check_writable, write_table


def score(
    file: Path,
    *,
    model: str,
    out: Path,
    id: str | None = None,
    allow_unseen: Annotated[bool, Parameter(negative="")] = False,
    amounts: MoneyArguments = AS_TRAINED,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Decide every transaction in a file.

    Parameters
    ----------
    file
        Transactions, with the model's features among their columns.
    model
        A model file, or a published version's number.
    out
        The table to write: id, probability, expected_benefit, flagged and leaf, in row order.
    id
        The id column. By default the one given at training, or else the row's number from 0.
    allow_unseen
        Go on although the model knows none of a column's categories.
    """
    check_writable(out, file, model_file(model))
    opened = noting_cold_profiles(open_model(model, config))
    with Console(stderr=True).status("Deciding"):
        scores = scoring.score(opened, file, id, allow_unseen, amounts.money)
        write_table(decisions := scores.decisions, out)
    rows, flagged = decisions.height, int(decisions["flagged"].sum())
    repeated = repeats(decisions["id"])
    if as_json:
        counts = {"transactions": rows, "flagged": flagged, "repeated_ids": repeated}
        print_json(counts | {"unseen": scores.unseen, "out": out})
    else:
        total = f"Flagged {flagged:,} of {rows:,} transactions. Wrote {out}."
        print_lines([total, *map(str, scores.unseen), *repeats_note(repeated)])
