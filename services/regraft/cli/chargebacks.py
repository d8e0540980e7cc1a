"""`regraft chargebacks`: a file of them in, and each window's matured loss out."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from regraft.chargebacks.loss import matured_loss, restated
from regraft.chargebacks.wording import of_receipt
from regraft.cli.config_option import Config
from regraft.cli.printing import Json, print_json, print_lines
from regraft.console.masking import Mask
from regraft.durations import utc
from regraft.errors import RegraftError
from regraft.messages import ImportReceipt, WindowChargebacks, WindowReport
from regraft.operations.chargeback_files import (
    IMPORT_PATIENCE_S,
    ChargebackColumns,
    read_chargebacks,
)
from regraft.settings import load_settings
from regraft.streaming.chargebacks import submit_chargebacks
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import read
from regraft.streaming.versions import live_version


def import_(
    file: Path,
    *,
    id: str | None = None,
    date: str | None = None,
    time_unit: str | None = None,
    reversed: str | None = None,
    reversed_value: str | None = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Join a file of chargebacks to the decision log. Sending it again changes nothing.

    Parameters
    ----------
    file
        A table with a row for each chargeback that was for fraud.
    id
        The column with the transaction's id. By default the live model's, or transaction_id.
    date
        The column with the chargeback's date. By default the only one of dates, or else today.
    time_unit
        What the numbers in the date column count, such as `days`.
    reversed
        The column that says whether it was reversed: 1/0, true/false or yes/no.
    reversed_value
        The value that means reversed, if it is another, such as `won`.
    """
    cluster = Cluster(load_settings(config))
    mask = Mask(cluster.settings, live.model if (live := live_version(cluster)) else None)
    columns = ChargebackColumns(id, date, time_unit, reversed, reversed_value)
    found = read_chargebacks(file, columns, mask.fields)
    if not found.chargebacks:
        raise RegraftError("The table has a header but no rows.")
    receipt = submit_chargebacks(cluster, found.chargebacks, IMPORT_PATIENCE_S if live else 0)
    receipt, used = receipt and mask.receipt(receipt), found.columns
    if json:
        joined = receipt and asdict(receipt)
        print_json({"sent": len(found.chargebacks), "columns": asdict(used), "receipt": joined})
        return
    dates = f"dates from {used.date!r}" if used.date else "no dates, so they are dated today"
    reversals = f", reversals from {used.reversed!r}" if used.reversed else ""
    sent = f"Sent {len(found.chargebacks):,} rows: ids from {used.id!r}{reversals}, and {dates}."
    print_lines([sent, *receipt_lines(receipt)])


def receipt_lines(receipt: ImportReceipt | None) -> Iterator[str]:
    if receipt:
        yield from of_receipt(receipt)
    else:
        yield (
            "No recorder has joined them to the decision log yet. They wait on Kafka until one "
            "does (`regraft run recorder`, with a live model), and `regraft status` then says so."
        )


def losses(*, json: Json = False, config: Config = None) -> None:
    """List each window's estimated loss, its chargebacks and, once known, its matured loss."""
    cluster = Cluster(load_settings(config))
    backs = {each.start_ms: each for each in read(cluster, WindowChargebacks)}
    reports = {each.start_ms: each for each in read(cluster, WindowReport)}
    rows = [
        (restated(window, back := backs.get(start_ms)), back, matured_loss(window, back))
        for start_ms, window in sorted(reports.items())
    ]
    if json:
        print_json(
            [
                {"start_ms": w.start_ms, "end_ms": w.end_ms, "loss": asdict(w.loss)}
                | {"chargebacks": back.chargebacks if back else 0, "matured_loss": fact}
                for w, back, fact in rows
            ]
        )
        return
    line = "{:24}{:>12}{:>26}{:>13}{:>14}".format
    print(line("Window from", "Estimate", "95% interval", "Chargebacks", "Matured loss"))
    for window, back, fact in rows:
        interval = f"{window.loss.low:,.0f} to {window.loss.high:,.0f}"
        count, matured = back.chargebacks if back else 0, "" if fact is None else f"{fact:,.0f}"
        print(line(utc(window.start_ms), f"{window.loss.value:,.0f}", interval, count, matured))
