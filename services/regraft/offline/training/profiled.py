"""A history with the profiles that each payment would have met in production.

There a fraud is known only once it has been reviewed, audited or charged back. Features that knew
it sooner would leak the label. Which payments are reviewed depends on the model in turn, so pilot
models decide that over a few passes, each for the cards that it was not fitted to.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regraft.arrays import Bools, Floats, Records
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.learning.boosting import Recipe, fit_boosted
from regraft.learning.sampling import interest_of, part, rare_count, thinned
from regraft.model.features import Feature, encode
from regraft.model.model import Model
from regraft.model.policy import Policy
from regraft.model.walk import at_risk
from regraft.offline.tables import Dataset
from regraft.offline.tables.entities import to_entity
from regraft.offline.training.assembly import typical_amount
from regraft.offline.training.examples import choose_features, examples_of, labelled
from regraft.offline.training.options import TrainOptions, benefit_matrix
from regraft.profiles import OUTCOME, Key, Profiles, Warm, digests
from regraft.profiles.decay import EXPIRY_MS
from regraft.profiles.measures import CALENDAR
from regraft.profiles.outcomes import CHARGEBACK, FRAUD, GENUINE, payment_keys

PASSES = 3
PILOT = Recipe(trees=40, learning_rate=0.15)
PILOT_ROWS = 12_000


def why_no_profiles(dataset: Dataset) -> str | None:
    """Completes "Profiles need"."""
    if dataset.roles.time is None:
        return "--time, to know how long ago each payment was"
    if np.ptp(dataset.weights[dataset.weights > 0]) > 0:
        return "every payment, and the weights say that this table is a sample"
    return None


class History:
    """The payments of a table that names entities."""

    def __init__(self, dataset: Dataset, options: TrainOptions) -> None:
        if lacking := why_no_profiles(dataset):
            raise RegraftError(f"Profiles need {lacking}. Or leave out --card and --entity.")
        assert dataset.times_ms is not None
        roles, self._times_ms = dataset.roles, dataset.times_ms
        self._dataset, self._options, self._entities = dataset, options, roles.profiled
        of_profiles = (name for e in self._entities for name in e.features(bool(roles.amount)))
        self.derived = (*CALENDAR, *of_profiles)
        for name in dataset.columns.keys() & set(self.derived):
            raise RegraftError(f"Column {name!r} has the name of a profile's feature: --ignore it.")
        self._amounts = _amounts(dataset)
        self._policy = Policy(benefit_matrix(roles, options))
        found = {name: digests(texts) for name, texts in dataset.entities.items()}
        for entity in (each for each in self._entities if not found[each.name].any()):
            raise RegraftError(f"Column {entity.column!r} is empty, so it can have no profiles.")
        # From the table, so that the same table gives the same model and nobody else can guess it.
        whole = b"".join(each.tobytes() for each in (self._times_ms, *found.values()))
        self._key = Key.of(hashlib.sha256(whole).digest())
        self._hashes = {name: self._key.encrypt(each) for name, each in found.items()}
        self._payment_keys = payment_keys(digests(to_entity(dataset.ids)), self._times_ms)
        # The same payments are audited in every pass.
        self._draws = np.random.default_rng(options.seed).random((2, len(dataset)))

    def replayed(self, chance: Floats | None = None) -> Dataset:
        """The table with its derived columns, had a model with these probabilities been live."""
        flagged = np.zeros(len(self._dataset), bool)
        if chance is not None:
            flagged = self._policy.flags(chance, self._amounts)
        self._profiles, self._outcomes = Profiles(), self._known(flagged)
        payments = self._entities, self._hashes, self._times_ms, self._amounts
        columns = self._profiles.observe(*payments, wall_ms(), self._outcomes).columns
        derived = {name: columns[name] for name in self.derived}
        dataset = self._dataset
        return replace(dataset, columns=dataset.columns | derived, derived=self.derived)

    def replayed_by_pilots(self, progress: Callable[[str], None]) -> Dataset:
        dataset, chance = self.replayed(), np.full(len(self._dataset), 0.5)
        features, _ = choose_features([labelled(dataset)])
        first = self._hashes[self._entities[0].name]
        halves = np.where(first != 0, first, self._payment_keys) & 1 == 0
        usable = ~np.isnan(dataset.labels) & (dataset.weights > 0)
        for done in range(PASSES):
            progress(f"Replaying reviews and chargebacks, pass {done + 1} of {PASSES}")
            examples = examples_of(features, dataset)
            earlier, chance = chance, np.zeros(len(dataset))
            for own in (halves, ~halves):
                if rare_count(others := part(examples, ~own & usable)):
                    hard = interest_of(others, earlier[~own & usable])
                    sample = thinned(others, PILOT_ROWS, self._options.seed, hard)
                    pilot = fit_boosted(features, sample, self._options.seed, PILOT)
                    chance[own] = pilot.probability(part(examples, own).matrix)
            dataset = self.replayed(chance)
        return dataset

    def completed(self, model: Model) -> Model:
        """With its entities, and the profiles as the last replay left them."""
        roles, until_ms = self._dataset.roles, self._until_ms()
        warm = Warm(
            {e.name: self._profiles.table(e.name).export() for e in self._entities},
            {name: _by_the_end(outcomes, until_ms) for name, outcomes in self._outcomes.items()},
            until_ms,
            self._key.fingerprint,
            self._key,
            private=any(e.column in self._dataset.private for e in self._entities),
        )
        times = tuple(filter(None, (roles.time, roles.time_of_day)))
        return replace(
            model, entities=self._entities, warm=warm, time_columns=times, time_unit=roles.time_unit
        )

    def _until_ms(self) -> int:
        """The last time, but for any that stand a long gap after nearly all the others."""
        tail = self._times_ms[len(self._times_ms) * 99 // 100 :]
        return int(tail[np.append(np.diff(tail) > EXPIRY_MS // 4, True).argmax()])

    def _known(self, flagged: Bools) -> dict[str, Records]:
        """Each entity's outcomes, in the order in which they become known."""
        timing, labels = self._options.timing, self._dataset.labels
        audits, lateness = self._draws
        asked = audits < timing.audit_share
        if not timing.flagged_outcomes:
            asked &= ~flagged
        elif self._dataset.roles.amount:  # The review cost pays for the label.
            asked |= flagged
        found = np.zeros(len(labels), OUTCOME)
        found["key"], found["time_ms"] = self._payment_keys, self._times_ms
        found["amount"] = self._amounts
        found["verdict"] = np.select([labels == 0, asked], [GENUINE, FRAUD], CHARGEBACK)
        # With no chargebacks, a missed fraud is known only when the table is drawn up.
        charged_ms = np.maximum(self._times_ms, self._until_ms())
        if delay := timing.chargeback_delay_ms:
            charged_ms = self._times_ms + np.interp(lateness, (0, 1), delay).astype(np.int64)
        found["known_at_ms"] = np.where(asked, self._times_ms + timing.label_delay_ms, charged_ms)
        rows = np.flatnonzero((asked & (labels == 0)) | ((labels == 1) & (asked | ~flagged)))
        rows = rows[np.argsort(found["known_at_ms"][rows], kind="stable")]
        outcomes = {}
        for name, hashes in self._hashes.items():
            named = rows[hashes[rows] != 0]
            outcomes[name] = found[named]
            outcomes[name]["entity"] = hashes[named]
        return outcomes


def _amounts(dataset: Dataset) -> Floats:
    """As the model will count them."""
    if not (name := dataset.roles.amount):
        return np.zeros(len(dataset))
    alone = (Feature(name),)
    typical = typical_amount(examples_of(alone, labelled(dataset)), 0, name)
    return at_risk(encode(alone, dataset.columns).T, 0, typical)


def _by_the_end(outcomes: Records, until_ms: int) -> Records:
    return outcomes.compress(outcomes["time_ms"] >= until_ms - EXPIRY_MS)
