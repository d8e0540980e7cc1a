"""Searches a set of chargebacks for an entity or a region that holds far too many of them.

A place's expected share is taken from the transactions that passed on the same days: half by their
number and half by the model's probabilities, so that risk which the model knows is no news. Each
card counts once. The test is Chernoff's bound on the binomial tail, with Bonferroni's correction
for every place that could have been named.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import rel_entr

from regraft.arrays import Bools, Codes, Floats, Ints
from regraft.chargebacks.decisions import cards_of, transactions_of
from regraft.chargebacks.leads import by_profile
from regraft.chargebacks.parameters import SEARCH
from regraft.decision_log import DecisionLog, entities_of, features_of
from regraft.durations import DAY
from regraft.estimation.boxes import SLOTS
from regraft.messages import Concentration
from regraft.model.columns import Categories
from regraft.model.features import Kind
from regraft.model.rules import Condition, Rule
from regraft.profiles import CARD

QUANTILES = np.linspace(0, 1, 41)
"""Edges are put at these quantiles of the chargebacks, so a narrow band can be found."""


@dataclass(frozen=True)
class _Axis:
    """A feature or an entity cut into bins, and the tests on it: each is a range of bins."""

    name: str
    bins: Ints
    """Of each row: the chargebacks, and then the traffic."""
    lows: Ints
    highs: Ints
    choices: int
    """How many tests there could have been."""
    edges: Floats | None = None
    categories: Sequence[str] = ()

    def totals(self, rows: Ints, weights: Floats) -> Floats:
        sums = np.bincount(self.bins[rows] + 1, weights[rows], self.highs.max(initial=0) + 2)
        below = sums.cumsum()
        return np.asarray(below[self.highs + 1] - below[self.lows])

    def holds(self, test: int) -> Bools:
        return np.asarray((self.bins >= self.lows[test]) & (self.bins <= self.highs[test]))

    def condition(self, test: int) -> Condition:
        low, high = int(self.lows[test]), int(self.highs[test])
        if self.edges is None:
            return Condition(self.name, category=self.categories[low])
        if low > len(self.edges):
            return Condition(self.name, above=math.inf, or_missing=True)
        bounds = [-math.inf, *self.edges.tolist(), math.inf]
        return Condition(self.name, bounds[low], bounds[high + 1])


@dataclass(frozen=True)
class _Place:
    significance: float
    """In nats, after the correction."""
    inside: Bools
    entity: str | None = None
    conditions: tuple[Condition, ...] = ()


def search(
    charged: pl.DataFrame, log: DecisionLog, kinds: Mapping[str, Kind], time_ms: int, now_ms: int
) -> list[Concentration]:
    """`charged` are the log's rows of the chargebacks, and `time_ms` is the present event time.
    The strongest comes first."""
    charged = charged.filter(~pl.col("flagged")).sort("time_ms", descending=True)
    if charged.height < SEARCH.fewest or (traffic := _traffic(charged["time_ms"], log)).is_empty():
        return []
    rows, count = pl.concat([charged, traffic], how="diagonal"), charged.height
    frauds = np.zeros(rows.height)
    frauds[np.unique(cards_of(charged), return_index=True)[1]] = 1
    by_number = np.r_[np.zeros(count), _matched_by_day(charged["time_ms"], traffic["time_ms"])]
    by_model = by_number * rows["probability"].to_numpy()
    expected = (by_number + by_model / (by_model.sum() or 1)) / 2
    entities = [
        _of_values(name, np.unique(hashes, return_inverse=True)[1], hashes != 0, frauds)
        for name, hashes in entities_of(rows).items()
        if name != CARD
    ]
    features = [*_axes(rows, kinds, frauds)]
    found: list[Concentration] = []
    left = np.ones(rows.height, bool)
    while len(found) < SEARCH.most_found and frauds[left].any() and expected[left].any():
        test = _Test(frauds * left, expected * left, by_number, SEARCH.least_share * frauds.sum())
        places = [*test.entities(entities), *test.regions(features)]
        best = max(places, key=lambda each: each.significance, default=None)
        if best is None or best.significance < -math.log(SEARCH.error_rate):
            break
        own = charged.filter((best.inside & left)[:count])
        rule, (example,) = Rule(best.conditions), transactions_of(own[:1], kinds)
        if best.entity:
            rule, example = by_profile(best.entity, example, own["time_ms"].to_numpy(), time_ms)
        found.append(
            Concentration(
                entity=best.entity,
                rule=rule,
                chargebacks=own.height,
                searched=count,
                traffic_share=min(float(by_number[best.inside].sum()), 1),
                example_id=own["id"][0],
                example=example,
                found_at_ms=now_ms,
            )
        )
        left &= ~best.inside
    return found


class _Test:
    def __init__(self, frauds: Floats, expected: Floats, by_number: Floats, fewest: float) -> None:
        self._frauds, self._expected, self._fewest = frauds, expected / expected.sum(), fewest
        self._sampled = 1 / float(by_number @ by_number)
        """The traffic's effective number of rows."""

    def entities(self, axes: Sequence[_Axis]) -> Iterator[_Place]:
        everywhere, choices = np.ones(len(self._frauds), bool), sum(a.choices for a in axes)
        if best := self._best(axes, everywhere):
            inside = best[0].holds(best[1])
            yield _Place(self._significance(inside) - math.log(choices), inside, best[0].name)

    def regions(self, axes: Sequence[_Axis]) -> Iterator[_Place]:
        """Each is the one before with the best further condition."""
        inside, choices = np.ones(len(self._frauds), bool), sum(a.choices for a in axes)
        conditions: tuple[Condition, ...] = ()
        while len(conditions) < SLOTS and (best := self._best(axes, inside)):
            axis, test = best
            kept = self._expected[inside & axis.holds(test)].sum()
            if kept >= SEARCH.loosest_condition * self._expected[inside].sum():
                return
            inside, conditions = inside & axis.holds(test), (*conditions, axis.condition(test))
            axes, correction = (
                [a for a in axes if a is not axis],
                len(conditions) * math.log(choices),
            )
            yield _Place(self._significance(inside) - correction, inside, None, conditions)

    def _best(self, axes: Sequence[_Axis], inside: Bools) -> tuple[_Axis, int] | None:
        """With no tolerance, as a condition that is weak alone may be a step to a strong rule."""
        charged, traffic = (np.flatnonzero(inside * w) for w in (self._frauds, self._expected))
        best, most = None, 0.0
        for axis in axes:
            counts, shares = (
                axis.totals(charged, self._frauds),
                axis.totals(traffic, self._expected),
            )
            if (nats := self._nats(counts, shares, 1)).max(initial=0) > most:
                best, most = (axis, int(nats.argmax())), float(nats.max())
        return best

    def _significance(self, inside: Bools) -> float:
        count, share = self._frauds[inside].sum(), self._expected[inside].sum()
        return float(self._nats(np.array(count), np.array(share), SEARCH.tolerance))

    def _nats(self, counts: Floats, shares: Floats, tolerance: float) -> Floats:
        # The traffic is only a sample, so its share is taken at an upper bound.
        most = tolerance * (np.sqrt(shares.clip(0)) + self._sampled**-0.5) ** 2
        found = counts / (total := self._frauds.sum())
        most = np.minimum(most, found)
        nats = total * (rel_entr(found, most) + rel_entr(1 - found, 1 - most))
        return np.asarray(nats * (counts >= self._fewest))


def _traffic(times_ms: pl.Series, log: DecisionLog) -> pl.DataFrame:
    """A sample of what passed, over the days of all but the earliest and latest chargebacks."""
    first_ms, last_ms = np.quantile(times_ms, [0.02, 0.98], method="nearest") // DAY * DAY
    span, passed = (int(first_ms), int(last_ms) + DAY), ~pl.col("flagged")
    count = log.query(lambda rows: rows.select(passed.sum()), *span).item()
    drawn = pl.col("id").hash() % (count // SEARCH.traffic_rows + 1) == 0
    return log.query(lambda rows: rows.filter(passed & drawn), *span).sort("time_ms", "id")


def _matched_by_day(charged_ms: pl.Series, traffic_ms: pl.Series) -> Floats:
    """Weights that sum to 1, and spread the traffic over the days as the chargebacks are. Features
    that drift with time would otherwise look like the cause."""
    days, places, sizes = np.unique(traffic_ms.to_numpy() // DAY, False, True, True)
    nearest = days.searchsorted(charged_ms.to_numpy() // DAY).clip(max=len(days) - 1)
    weights = (np.bincount(nearest, minlength=len(days)) / sizes)[places]
    return np.asarray(weights / weights.sum())


def _axes(rows: pl.DataFrame, kinds: Mapping[str, Kind], frauds: Floats) -> Iterator[_Axis]:
    for name, column in features_of(rows, kinds).items():
        if isinstance(column, Categories):
            yield _of_values(name, column.codes, column.codes >= 0, frauds, column.names)
            continue
        own = np.sort(column[np.isfinite(column) & (frauds > 0)])
        cuts = own[(QUANTILES * (len(own) - 1)).astype(int)] if len(own) else own
        # A bin leaves out its lower edge, so the least value needs an edge just below it.
        edges = np.unique(np.r_[cuts, np.nextafter(cuts[:1], -np.inf)])
        lows, highs = np.triu_indices(missing := len(edges) + 1)
        bins = np.where(np.isnan(column), missing, edges.searchsorted(column))
        yield _Axis(name, bins, np.r_[lows, missing], np.r_[highs, missing], len(lows) + 1, edges)


def _of_values(
    name: str, codes: Ints | Codes, present: Bools, frauds: Floats, categories: Sequence[str] = ()
) -> _Axis:
    """A test for each value that has a chargeback. Missing values share a last bin."""
    values = int(codes.max()) + 1
    tests = np.unique(codes[present & (frauds > 0)]).astype(np.int64)
    return _Axis(name, np.where(present, codes, values), tests, tests, values + 1, None, categories)
