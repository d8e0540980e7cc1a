"""`regraft labels`: outcomes in from a file, and labels out to one."""

import sys
from itertools import islice
from pathlib import Path

from regraft.cli.chargebacks import receipt_lines
from regraft.cli.config_option import Config
from regraft.cli.printing import Json, print_json, print_lines
from regraft.offline.tables import check_writable, write_table
from regraft.offline.tables.names import listed
from regraft.operations.label_export import WEIGHT, export_labels
from regraft.operations.label_import import Imported, OutcomeColumns, import_outcomes
from regraft.settings import load_settings
from regraft.streaming.cluster import Cluster

CONFLICTS_SHOWN = 10


def import_(
    file: Path,
    *,
    label: str = "label",
    positive: str | None = None,
    chargebacks: bool = False,
    id: str | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    answers: bool = False,
    overwrite: bool = False,
    json: Json = False,
    config: Config = None,
) -> None:
    """Send a file of outcomes or chargebacks. Sending it again changes nothing.

    Parameters
    ----------
    file
        A table with a row for each transaction. It may hold the model's features too.
    label
        The column with the outcome: 1/0, true/false, yes/no or fraud/genuine.
    positive
        The value that means fraud, if it is another.
    chargebacks
        Every row is a fraud, and there is no outcome column. `regraft chargebacks import` also
        reads dates and reversals.
    id
        The column with the transaction's id. By default the live model's.
    time
        The column with the transaction's time. By default the live model's.
    time_unit
        What the numbers in the time column count, such as `hours`.
    answers
        The rows answer label requests, and were not picked by their outcome.
    overwrite
        Where a row conflicts with an earlier label, the row wins.
    """
    columns = OutcomeColumns(None if chargebacks else label, positive, id, time, time_unit)
    cluster, author = Cluster(load_settings(config)), f"import of {file.name}"
    result = import_outcomes(cluster, file, columns, author, answers=answers, overwrite=overwrite)
    if json:
        print_json(result)
    else:
        print(_in_words(result))
        if chargebacks:
            print_lines(list(receipt_lines(result.joined)))


def export(*, out: Path, all: bool = False, unmasked: bool = False, config: Config = None) -> None:
    """Write the labelled transactions, with features and weights, for `train` and `acquire`.

    Parameters
    ----------
    out
        The table to write: .parquet, .csv, .tsv or .jsonl.
    all
        Write every label, with who gave it and when. That table is a record, not for training.
    unmasked
        Keep the columns that console.mask names.
    """
    check_writable(out)
    result = export_labels(Cluster(load_settings(config)), everything=all, unmasked=unmasked)
    write_table(result.table, out)
    notes = [f"Wrote {result.table.height:,} labels to {out}."]
    if result.weighted:
        notes.append(
            f"The column {WEIGHT}, which `train` uses, makes {result.weighted:,} of them a fair "
            "sample of the traffic, and gives any others no weight."
        )
    elif not all:
        notes.append(
            "They are no fair sample of the traffic, so a model trained on them alone may misjudge "
            "fraud. Weights need recent answers both to audits and for flagged transactions."
        )
    if result.left_out:
        notes.append(f"Left out {result.left_out:,} with no verdict or features: --all has them.")
    if result.masked:
        notes.append(f"Left out the masked {listed(result.masked)}: --unmasked has them.")
    print("\n".join(notes), file=sys.stderr)


def _in_words(result: Imported) -> str:
    lines = [
        f"{result.matched:,} matched, {result.unmatched:,} unmatched, "
        f"{result.conflicting:,} conflicting, {result.undecided_rows:,} with no outcome.",
        f"Sent {result.answers_sent:,} as answers and {result.leads_sent:,} as leads.",
    ]
    if known := result.matched + result.unmatched - result.answers_sent - result.leads_sent:
        lines.append(f"{known:,} had that outcome already, and were not sent again.")
    if result.without_features and not result.joined:
        lacks = f" The file lacks {listed(result.absent_features)}." * bool(result.absent_features)
        lines.append(f"{result.without_features:,} have no features to learn from.{lacks}")
    if result.conflicts:
        lines.append("Conflicts were not sent. --overwrite sends those with an earlier label.")
        lines += [f"  {k!r}: {why}" for k, why in islice(result.conflicts.items(), CONFLICTS_SHOWN)]
    if len(result.conflicts) > CONFLICTS_SHOWN:
        lines.append("  --json lists them all.")
    return "\n".join(lines)
