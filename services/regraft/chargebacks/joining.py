"""Finds each chargeback's decision in the log, and enters it in the ledger."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from regraft.arrays import Records
from regraft.chargebacks.decisions import cards_of
from regraft.chargebacks.inbox import Claims
from regraft.chargebacks.ledger import ENTRY, Ledger, keys_of
from regraft.decision_log import DecisionLog
from regraft.durations import DAY
from regraft.model.benefit import BenefitMatrix
from regraft.settings import Delay


@dataclass(frozen=True, eq=False)
class Joined:
    """Claims that the ledger had already are in none of these."""

    rows: pl.DataFrame
    """The decisions that were found."""
    entries: Records
    """One for each of those."""
    unmatched: Claims

    @property
    def charged(self) -> pl.DataFrame:
        return self.rows.filter(~self.entries["reversed"])


def join(
    claims: Claims, ledger: Ledger, log: DecisionLog, benefit: BenefitMatrix, delay: Delay | None
) -> Joined:
    news: Claims = {}
    earlier_dates_ms = {}
    places = ledger.places(keys_of(pl.Series(list(claims), dtype=pl.String)))
    for (key, claim), place in zip(claims.items(), places.tolist(), strict=True):
        if place < 0 or (claim.reversed and not ledger.entries["reversed"][place]):
            news[key] = claim
            earlier_dates_ms[key] = (
                claim.dated_ms if place < 0 else ledger.entries["dated_ms"][place]
            )
    rows = _find(news, log, delay).unique("id", keep="last", maintain_order=True)
    ids, entries = rows["id"].to_list(), np.zeros(rows.height, ENTRY)
    entries["key"], entries["card"] = keys_of(rows["id"]), cards_of(rows)
    entries["time_ms"], entries["flagged"] = rows["time_ms"], rows["flagged"]
    # A date with no time of day can be before its own transaction.
    entries["dated_ms"] = np.maximum([earlier_dates_ms[key] for key in ids], entries["time_ms"])
    entries["stake"] = benefit.stake(entries["flagged"], rows["amount"].to_numpy())
    entries["reversed"] = [news.pop(key).reversed for key in ids]
    ledger.add(entries)
    return Joined(rows, entries, news)


def _find(claims: Claims, log: DecisionLog, delay: Delay | None) -> pl.DataFrame:
    """First where the delay says that they are, as that is a small part of the log."""
    if not claims:
        return log.find([], 0, 0)
    if delay is None:
        return log.find(claims)
    dates_ms = [each.dated_ms for each in claims.values()]
    start_ms, end_ms = min(dates_ms) - delay.longest_ms, max(dates_ms) - delay.shortest_ms + DAY
    found = log.find(claims, start_ms, end_ms)
    rest = claims.keys() - set(found["id"])
    return pl.concat([found, log.find(rest)], how="diagonal") if rest else found
