"""A model, and the decisions that it makes."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property

import numpy as np

from regraft.arrays import Bools, Codes, Floats
from regraft.model.base import Base, Upstream
from regraft.model.benefit import BenefitMatrix
from regraft.model.columns import Columns
from regraft.model.features import Encoder, Feature, Kind
from regraft.model.history import Examples
from regraft.model.money import Money
from regraft.model.plan import Plan, plan
from regraft.model.policy import Policy
from regraft.model.rules import Rule, RuleSet
from regraft.model.tree import Tree
from regraft.model.walk import NO_AMOUNT, at_risk, score
from regraft.profiles import Entity, Warm
from regraft.profiles.measures import derivable

CHUNK_CELLS, FEWEST_CHUNKED_ROWS = 2**19, 2**16
MAX_THREADS = 8
NO_SCORES = np.zeros(0)


@dataclass(frozen=True)
class Graft:
    """A rule above the tree. In its region, `rate` of what the tree thinks genuine is fraud."""

    id: int
    """Negative, so never the id of a node."""
    rule: Rule
    rate: float


class Grafts:
    """Some grafts, ready to apply. With `features`, other spellings of a category match too."""

    def __init__(self, grafts: Sequence[Graft], features: Sequence[Feature] = ()) -> None:
        self._grafts, self.rules = grafts, RuleSet([graft.rule for graft in grafts], features)

    def apply(self, probability: Floats, columns: Columns) -> tuple[Floats, Codes]:
        """The probabilities after the first graft that holds, and that graft's id, or else 0."""
        added, ids = np.zeros(len(probability)), np.zeros(len(probability), np.int32)
        for graft, inside in zip(self._grafts[::-1], self.rules.holds(columns)[::-1], strict=True):
            added[inside], ids[inside] = graft.rate, graft.id
        return added + (1 - added) * probability, ids


@dataclass(eq=False)
class Decisions:
    """An entry for each transaction. Not frozen: that would slow a single decision by a tenth."""

    probability: Floats
    expected_benefit: Floats
    """Of flagging over passing. Flagged when above zero."""
    flagged: Bools
    leaf: Codes
    """The id of the graft that caught the transaction, or else of its leaf in the tree."""
    tree_place: Codes
    """Where its leaf in the tree is, in the tree's arrays."""
    tree_probability: Floats
    """The probability before any graft."""
    amounts: Floats
    """As the benefit matrix used them."""


@dataclass(frozen=True, eq=False)
class Model:
    features: tuple[Feature, ...]
    tree: Tree
    history: Examples
    """A bounded sample of the training rows: the reference for drift, and rebuilds start on it."""
    benefit: BenefitMatrix = field(default_factory=BenefitMatrix)
    amount: str | None = None
    """The feature that holds the amount."""
    typical_amount: float = 0.0
    """Stands in for an amount that is null, NaN or infinite."""
    base: Base | None = None
    grafts: tuple[Graft, ...] = ()
    """The first that holds applies."""
    id_field: str | None = None
    time_field: str | None = None
    """The id and time columns of the training file: the defaults wherever they are needed again."""
    money: Money = field(default_factory=Money)
    """Its currency, and how the training file gave amounts. `decide` takes them converted."""
    validation: dict[str, float] = field(default_factory=dict)
    """Figures measured on the holdout at training."""
    level: float = 1.0
    """A further factor on the odds of every leaf, for fraud that rises or falls everywhere."""
    entities: tuple[Entity, ...] = ()
    """Those whose profiles give its derived features."""
    warm: Warm | None = None
    time_columns: tuple[str, ...] = ()
    time_unit: str | None = None
    """How a table gives the times that profiles need: one column, or a date and a time of day."""

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that a message or a table must hold."""
        return tuple(feature for feature in self.features if not feature.derived)

    @cached_property
    def derived(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features if feature.derived)

    @cached_property
    def input_kinds(self) -> dict[str, Kind]:
        return {feature.name: feature.kind for feature in self.inputs}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {feature.name: feature.kind for feature in self.features}

    @cached_property
    def bare(self) -> "Model":
        """The tree and the base, without the quick repairs that come and go on top of them."""
        return replace(self, grafts=(), level=1.0)

    @cached_property
    def ungrafted(self) -> "Model":
        return replace(self, grafts=())

    def same_bare(self, other: "Model") -> bool:
        frame, others = ((m.features, m.benefit, m.amount) for m in (self, other))
        return frame == others and self.tree.same_as(other.tree)

    def with_quick_repairs_of(self, other: "Model") -> "Model":
        return replace(self, grafts=other.grafts, level=other.level)

    @cached_property
    def _grafts(self) -> Grafts:
        return Grafts(self.grafts, self.features)

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.benefit)

    @cached_property
    def _amount_place(self) -> int:
        return NO_AMOUNT if self.amount is None else list(self.kinds).index(self.amount)

    @cached_property
    def places_used(self) -> list[int]:
        used = {*self.tree.nodes.feature.tolist(), self._amount_place}
        if isinstance(self.base, Upstream):
            used.add(self.base.feature)
        elif self.base:
            used.update(self.base.features_used(len(self.features)).tolist())
        return [place for place in range(len(self.features)) if place in used]

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.features)

    @cached_property
    def _plan(self) -> Plan:
        tree = replace(self.tree, multiplier=self.tree.multiplier * self.level)
        return plan(tree, self.base, self._amount_place, self.typical_amount)

    def amounts(self, matrix: Floats) -> Floats:
        """The money at risk in each transaction. A refund puts none at risk."""
        return at_risk(matrix.T, self._amount_place, float(self.typical_amount))

    def amounts_in(self, columns: Columns, rows: int) -> Floats:
        """As `amounts`, before there is a matrix."""
        if self.amount is None:
            return np.zeros(rows)
        return at_risk(np.array([columns[self.amount]], float), 0, float(self.typical_amount))

    def decide(self, columns: Columns, matrix: Floats | None = None) -> Decisions:
        """`matrix` saves encoding the columns again, for a caller that has done so."""
        if matrix is not None:
            decided = self._by_tree(np.ascontiguousarray(matrix.T))
        elif len((encoded := self._encoder.each(columns))[0]) <= FEWEST_CHUNKED_ROWS:
            decided = self._by_tree(np.array(encoded, float))
        else:
            decided = self._in_chunks(encoded)
        return self._with_grafts(decided, columns) if self.grafts else decided

    def _by_tree(self, by_feature: Floats) -> Decisions:
        base = self.base
        starts = base.probability(by_feature.T) if isinstance(base, Upstream) else NO_SCORES
        chance, leaf, place, amounts = score(by_feature, starts, *self._plan)
        benefit, flagged = self.policy.decide(chance, amounts)
        return Decisions(chance, benefit, flagged, leaf, place, chance, amounts)

    def _in_chunks(self, encoded: list[Floats]) -> Decisions:
        """On every core. No matrix of all the rows is made, and a chunk's stays in the cache."""
        rows, kinds = len(encoded[0]), vars(self._by_tree(np.empty((len(encoded), 0))))
        whole = {name: np.empty(rows, empty.dtype) for name, empty in kinds.items()}
        whole["tree_probability"] = whole.pop("probability")
        size, threads = max(CHUNK_CELLS // len(encoded), 256), min(os.cpu_count() or 1, MAX_THREADS)

        def fill(thread: int) -> None:
            by_feature = np.zeros((len(encoded), size))
            for first in range(thread * size, rows, threads * size):
                count = min(size, rows - first)
                for place in self.places_used:
                    by_feature[place, :count] = encoded[place][first : first + count]
                decided = self._by_tree(by_feature)
                for name, values in whole.items():
                    values[first : first + count] = getattr(decided, name)[:count]

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, range(threads)))
        return Decisions(whole["tree_probability"], **whole)

    def _with_grafts(self, decided: Decisions, columns: Columns) -> Decisions:
        chance, first = self._grafts.apply(decided.tree_probability, columns)
        benefit, flagged = self.policy.decide(chance, decided.amounts)
        leaf = np.where(first, first, decided.leaf)
        return replace(
            decided, probability=chance, expected_benefit=benefit, flagged=flagged, leaf=leaf
        )

    def check(self) -> None:
        """Raises ValueError if the model could not safely decide."""
        if not self.features or len(self.kinds) != len(self.features):
            raise ValueError("its features are missing or repeated")
        self.tree.check(len(self.features))
        if self.base is not None:
            self.base.check(len(self.features))
        history = (self.history.matrix, self.history.labels, self.history.weights)
        rows = self.history.labels.size
        if [array.shape for array in history] != [(rows, len(self.features)), (rows,), (rows,)]:
            raise ValueError("the history does not match the features")
        if any(array.dtype != np.float64 for array in history):
            raise ValueError("the history has the wrong type")
        if not self.history.weights.sum() > 0:
            raise ValueError("it has no history")
        costs = [self.typical_amount, *np.ravel(astuple(self.benefit))]
        if not np.isfinite(costs).all() or not all(0 <= g.rate <= 1 for g in self.grafts):
            raise ValueError("a cost or a graft's rate is out of range")
        if not 0 < self.level < np.inf:
            raise ValueError("its level is out of range")
        if strange := set(self.derived) - derivable(self.entities):
            raise ValueError(f"it has features that no profile gives: {strange}")
        if self.warm is not None:
            self.warm.check({entity.name for entity in self.entities})
        if unknown := (self._grafts.rules.features | {self.amount}) - {None, *self.kinds}:
            raise ValueError(f"it names fields that are not features: {unknown}")
