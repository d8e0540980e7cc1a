"""`regraft backtest`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter, validators
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from regraft.cli.printing import Json, print_json, print_lines
from regraft.cli.training_options import TrainingArguments
from regraft.files import check_destination
from regraft.offline import backtest as replay
from regraft.offline.currencies import load_converted
from regraft.offline.tables import check_writable, write_table

Flag = Annotated[bool, Parameter(negative="")]
FEW_LABELS = 100


def backtest(
    file: Path,
    *,
    training: TrainingArguments,
    history: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))] = 0.2,
    label_budget: str = "0.01",
    label_delay: str = "1h",
    chargeback_delay: str | None = None,
    window: str | None = None,
    frozen: Flag = False,
    declined: Flag = False,
    decisions: Path | None = None,
    report: Path | None = None,
    json: Json = False,
) -> None:
    """Replay history through the whole loop.

    Parameters
    ----------
    file
        Labelled transactions.
    history
        The share of the rows that train the first model. The rest are replayed.
    label_budget
        Labels to buy besides flagged transactions: a share such as 0.01, or 200/day.
    label_delay
        How long after its transaction a label arrives, such as 300s, 1h or 7d.
    chargeback_delay
        Every fraud that was let through comes back unasked, this long after it: 7d, or 30d..60d.
    window
        The length of each reporting window. By default an hour, a day or a week.
    frozen
        Estimate the loss, and never repair.
    declined
        Flagged transactions are declined, so their outcome is never learnt.
    decisions
        Write each replayed transaction's decision to this table.
    report
        Write a report to this HTML file.
    """
    options = replay.BacktestOptions.parse(
        training.options,
        history,
        label_budget,
        label_delay,
        window,
        frozen,
        declined,
        chargeback_delay,
    )
    if decisions:
        check_writable(decisions, file)
    if report:
        check_destination(report, file, endings=(".html", ".htm"))
    dataset, money = load_converted(file, training.roles, options.training.money)
    options = replace(options, training=replace(options.training, money=money))
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=1)
        result = replay.backtest(
            dataset, options, on_step=lambda done, _: progress.update(task, completed=done)
        )
    if decisions:
        write_table(result.decisions(), decisions)
    if report:
        from regraft.offline.report import write_report  # Slow to import, and seldom needed.

        console.print("Retraining on the same labels, for the report to compare with.")
        write_report(report, result)
    if json:
        print_json(result.summary())
    else:
        _print(result.summary())


def _print(summary: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    unit = f" {summary['currency']}" if summary["currency"] else ""
    table = Table(Column("Window from", min_width=16), box=None, pad_edge=False)
    names = ["Rows", "Labels", "Expected loss", "Estimated loss", "95% interval"]
    any_matured = any(window["matured_loss"] is not None for window in summary["windows"])
    for name in names + ["Matured loss"] * any_matured:
        heading = name.replace(" loss", f"\nloss{unit}")
        table.add_column(heading, justify="right", overflow="fold")
    for window in summary["windows"]:
        figures = (window[n] for n in ("transactions", "labels", "expected_loss", "estimated_loss"))
        interval = f"{window['loss_low']:,.0f} to {window['loss_high']:,.0f}"
        cells = [window["start"][:16], *(f"{figure:,.0f}" for figure in figures), interval]
        if window["matured_loss"] is not None:
            cells.append(f"{window['matured_loss']:,.0f}")
        table.add_row(*cells)
    console.print(table, "")
    notes = {"live": "", "waiting": " (It would have waited for approval.)"}
    repairs = [
        f"{v['time'][:16]}  v{v['version']}  {v['summary']}{notes[v['status']]}"
        for v in summary["versions"][1:]
        if v["status"] in notes and v["kind"] != "refine"
    ]
    totals = [
        f"{summary['transactions']:,} transactions, {summary['flagged']:,} flagged, "
        f"{summary['labels_bought']:,} labels bought.",
        f"Benefit {summary['benefit']:,.0f}{unit}, against {summary['frozen_benefit']:,.0f}{unit} "
        f"for the frozen model. True loss {summary['loss']:,.0f}{unit}.",
    ]
    if np.median([window["labels"] for window in summary["windows"]]) < FEW_LABELS:
        totals.append(
            "So few labels a window cannot rule out an attack, so the intervals are wide. A longer "
            "--window or a larger --label-budget narrows them."
        )
    print_lines([*(repairs or ["No repair was made."]), "", *totals, *summary["notes"]])
