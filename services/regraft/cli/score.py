"""`regraft score`."""

from pathlib import Path

from rich.console import Console

from regraft.cli.printing import Json, print_json, print_lines
from regraft.model import storage
from regraft.offline import scoring
from regraft.offline.tables import check_writable, write_table


def score(
    file: Path, *, model: Path, out: Path, id: str | None = None, as_json: Json = False
) -> None:
    """Decide every transaction in a file.

    Parameters
    ----------
    file
        Transactions, with the model's features among their columns.
    model
        A model file.
    out
        The table to write: id, probability, expected_benefit, flagged and leaf, in row order.
    id
        The id column. By default the one given at training, or else the row's number from 0.
    """
    check_writable(out, file, model)
    with Console(stderr=True).status("Deciding"):
        decisions = scoring.score(storage.load(model), file, id)
        write_table(decisions, out)
    rows, flagged = decisions.height, int(decisions["flagged"].sum())
    if as_json:
        print_json({"transactions": rows, "flagged": flagged, "out": out})
    else:
        print_lines([f"Flagged {flagged:,} of {rows:,} transactions. Wrote {out}."])
