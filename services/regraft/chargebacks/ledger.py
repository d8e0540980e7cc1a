"""What is known of transactions' outcomes: their chargebacks, and the answers of operators."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from regraft.arrays import Bools, Floats, Ints, Records
from regraft.estimation.draws import draws
from regraft.messages import Label
from regraft.model.columns import Texts

ENTRY = np.dtype(
    [
        ("key", "i8"),
        ("card", "i8"),  # Its card's hash, or else its key: one card's frauds come back together.
        ("time_ms", "i8"),  # Of the transaction.
        ("dated_ms", "i8"),  # Of the chargeback.
        ("stake", "f8"),  # What it loses by being fraud.
        ("flagged", "?"),
        ("reversed", "?"),
    ]
)
ANSWER = np.dtype([("key", "i8"), ("at_ms", "i8"), ("label", "f4")])
_LABELS = {"fraud": 1.0, "genuine": 0.0}


def keys_of(ids: pl.Series) -> Ints:
    """A 53-bit hash of each id, which is the same in every release."""
    lengths = ids.str.len_bytes().to_numpy().astype(np.int64)
    data, ends = np.frombuffer(ids.str.join().item().encode(), np.uint8), np.cumsum(lengths)
    return (draws(Texts(data, ends - lengths, ends), 1) * 2**53).astype(np.int64)


@dataclass(eq=False)
class Ledger:
    """An entry for each transaction that was charged back, for as long as it is in the log."""

    entries: Records = field(default_factory=lambda: np.zeros(0, ENTRY))
    answers: Records = field(default_factory=lambda: np.zeros(0, ANSWER))
    """To label requests. A flagged transaction is stopped, so only its review shows its outcome."""

    @property
    def missed(self) -> Records:
        """The chargebacks that stand, of transactions that passed."""
        return self.entries.compress(~self.entries["flagged"] & ~self.entries["reversed"])

    def places(self, keys: Ints) -> Ints:
        """Where each key's entry is, or -1."""
        return _last_places(self.entries["key"], keys)

    def add(self, entries: Records) -> None:
        """Each replaces any earlier entry of its transaction."""
        places = self.places(entries["key"])
        self.entries[places[places >= 0]] = entries[places >= 0]
        self.entries = np.concatenate([self.entries, entries[places < 0]])

    def add_answers(self, labels: Sequence[Label]) -> None:
        answers = np.zeros(len(labels), ANSWER)
        answers["key"] = keys_of(
            pl.Series([each.transaction_id for each in labels], dtype=pl.String)
        )
        answers["at_ms"] = [each.labelled_at_ms for each in labels]
        answers["label"] = [_LABELS.get(each.verdict, np.nan) for each in labels]
        self.answers = np.concatenate([self.answers.view("u1"), answers.view("u1")]).view(ANSWER)

    def outcomes(self, keys: Ints, flagged: Bools) -> Floats:
        """1, 0 or NaN for transactions that have had time to be charged back.

        One that passed is fraud if its chargeback stands, whether or not it was audited. A flagged
        one with no review stays unknown even if it came back, or only frauds would be counted.
        """
        stands = np.isin(keys, self.entries["key"][~self.entries["reversed"]])
        answers = self.answers[np.argsort(self.answers["at_ms"], kind="stable")]
        reviews = np.append(answers["label"], np.nan)[_last_places(answers["key"], keys[flagged])]
        labels = stands.astype(float)
        labels[flagged] = np.maximum(reviews, labels[flagged])
        return labels

    def forget(self, transactions_before_ms: int, answers_before_ms: int) -> None:
        self.entries = self.entries[self.entries["time_ms"] >= transactions_before_ms]
        self.answers = self.answers[self.answers["at_ms"] >= answers_before_ms]


def _last_places(known: Ints, keys: Ints) -> Ints:
    near = np.flatnonzero(np.isin(known, keys))
    places = dict(zip(known[near].tolist(), near.tolist(), strict=True))
    return np.array([places.get(key, -1) for key in keys.tolist()], np.int64)
