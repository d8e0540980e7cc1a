"""`regraft simulate`."""

import sys
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from regraft.cli.config_option import Config
from regraft.errors import RegraftError
from regraft.offline import simulator
from regraft.offline.tables import check_writable, write_table

Shape = Literal["none", "two-features", "one-feature", "category", "unseen-category", "missing"]


def simulate(
    *,
    out: Path | None = None,
    rows: Annotated[int, Parameter(validator=validators.Number(gte=100, lte=20_000_000))] = 300_000,
    days: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3650))] = 30,
    start: date = simulator.START.date(),  # noqa: B008
    attack: Shape = "two-features",
    schemes: Annotated[bool, Parameter(negative="")] = False,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    feed: Annotated[bool, Parameter(negative="")] = False,
    rate: Annotated[float, Parameter(validator=validators.Number(gte=1, lte=1000))] = 50,
    config: Config = None,
) -> None:
    """Write simulated payments to a file, or send them to Kafka without end.

    Parameters
    ----------
    out
        The table to write: .parquet, .csv, .tsv or .jsonl.
    rows
        How many payments, before the attack adds its own.
    days
        The time that they span.
    start
        The first day, so that one file can follow another.
    attack
        Where to plant a burst of new fraud, from 50% to 85% of the way through.
    schemes
        Add a merchant column, and fraud that only profiles show: stolen cards, compromised
        merchants and card testing.
    seed
        The same seed gives the same payments.
    feed
        In place of a file: publish a first model if none is live, send payments to the input topic
        in real time with an attack every half hour, and answer most label requests.
    rate
        The feed's payments a second.
    """
    if feed == (out is not None):
        raise RegraftError("give either --out FILE or --feed")
    if out is None:
        _feed(rate, config)
        return
    check_writable(out)
    region = simulator.REGIONS.get(attack)
    attacks = [simulator.Attack(region, start=0.5, end=0.85, added=0.01)] if region else []
    first = datetime.combine(start, time(), UTC)
    payments = simulator.simulate(
        rows, days=days, start=first, seed=seed, attacks=attacks, schemes=schemes
    )
    write_table(payments, out)
    planted = f", with an attack planted where {region}" if region else ""
    print(f"Wrote {len(payments):,} simulated payments to {out}{planted}.", file=sys.stderr)


def _feed(rate: float, config: Path | None) -> None:
    # The learners and Kafka take longer to import than a file takes to simulate.
    from regraft.demo.feed import send_payments
    from regraft.parts import log_to_stderr, stop_signal
    from regraft.settings import load_settings
    from regraft.streaming.cluster import Cluster

    log_to_stderr("feed")
    send_payments(Cluster(load_settings(config)), rate, stop_signal())
