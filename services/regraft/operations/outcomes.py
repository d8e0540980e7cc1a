"""Decides which labels a file of outcomes should become, given what is known. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from regraft.messages import Label, LabelRequest, Transaction

DECIDED = ("fraud", "genuine")


@dataclass(frozen=True)
class Outcome:
    transaction_id: str
    verdict: Literal["fraud", "genuine"]
    transaction: Transaction | None = None


@dataclass
class Reconciled:
    """Each transaction's id is in just one of the first three lists."""

    matched: list[str] = field(default_factory=list)
    """Those that Regraft asked about."""
    unmatched: list[str] = field(default_factory=list)
    conflicting: dict[str, str] = field(default_factory=dict)
    """Those that are left as they were, each with what it disagrees with."""
    labels: list[Label] = field(default_factory=list)
    """What to send. An outcome that is already known makes no label."""


def latest_labels(labels: Iterable[Label]) -> dict[str, Label]:
    """The label that counts for each transaction, with its features if any label had them."""
    latest: dict[str, Label] = {}
    for label in labels:
        known = latest.get(label.transaction_id, label)
        older, newer = sorted((known, label), key=lambda each: each.labelled_at_ms)
        if newer.transaction is None:
            newer = replace(newer, transaction=older.transaction)
        latest[label.transaction_id] = newer
    return latest


def reconcile(
    outcomes: Sequence[Outcome],
    requests: Mapping[str, LabelRequest],
    known: Mapping[str, Label],
    author: str,
    now_ms: int,
    *,
    answers: bool = False,
    overwrite: bool = False,
) -> Reconciled:
    """A file may hold a transaction because it was fraud, and then it is no answer to an audit.

    So outcomes are leads, unless `answers` says that they answer the requests. Every flagged
    transaction is asked about, so a file with both verdicts is taken to answer for those.
    """
    result, rows = Reconciled(), {outcome.transaction_id: outcome for outcome in outcomes}
    torn = {
        each.transaction_id
        for each in outcomes
        if each.verdict != rows[each.transaction_id].verdict
    }
    has_both = len({outcome.verdict for outcome in outcomes}) == 2
    for key, outcome in rows.items():
        request, last = requests.get(key), known.get(key)
        standing = last if last and last.verdict in DECIDED else None
        if key in torn:
            result.conflicting[key] = "the file gives both verdicts"
            continue
        if standing and standing.verdict != outcome.verdict and not overwrite:
            result.conflicting[key] = f"{standing.labelled_by} said {standing.verdict}"
            continue
        (result.matched if request or (last and last.requested) else result.unmatched).append(key)
        is_answer = request is not None and (answers or (has_both and request.reason == "flagged"))
        label = Label(
            key,
            outcome.verdict,
            author,
            max(now_ms, last.labelled_at_ms + 1) if last else now_ms,
            next((x.transaction for x in (request, last, outcome) if x and x.transaction), None),
            # To correct an answer is to answer.
            requested=is_answer or (standing is not None and standing.requested),
        )
        if standing is None or _substance(standing) != _substance(label):
            result.labels.append(label)
    return result


def _substance(label: Label) -> tuple[str, bool, bool]:
    return label.verdict, label.requested, label.transaction is None
