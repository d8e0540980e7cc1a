import pytest

from regraft.messages import Transaction
from regraft.operations.outcomes import Outcome, latest_labels, reconcile
from tests.support.console import label, request

REQUESTS = {reason: request(reason, reason=reason) for reason in ("flagged", "audit", "follow_up")}
FRAUDS = [Outcome(key, "fraud") for key in (*REQUESTS, "stranger")]
MIXED = [*FRAUDS, Outcome("other", "genuine")]


def run(outcomes, *known, **options):
    return reconcile(outcomes, REQUESTS, latest_labels(known), "import", 100, **options)


@pytest.mark.parametrize(
    ("outcomes", "answers", "counted"),
    [(FRAUDS, False, []), (MIXED, False, ["flagged"]), (FRAUDS, True, list(REQUESTS))],
)
def test_an_outcome_answers_an_audit_only_when_declared_to(outcomes, answers, counted):
    result = run(outcomes, answers=answers)
    assert result.matched == list(REQUESTS)
    assert [each.transaction_id for each in result.labels if each.requested] == counted


def test_features_come_from_the_request_or_else_from_the_file():
    own = Transaction(1, {"amount": 1.0}, {})
    result = run([Outcome("audit", "fraud", own), Outcome("stranger", "fraud", own)])
    assert [each.transaction for each in result.labels] == [REQUESTS["audit"].transaction, own]
    assert result.unmatched == ["stranger"]


def test_a_second_run_sends_nothing_and_reports_the_same():
    first = run(MIXED + MIXED)
    second = run(MIXED, *first.labels)
    assert len(first.labels) == 5
    assert (second.matched, second.unmatched, second.labels) == (first.matched, first.unmatched, [])


def test_leads_become_answers_when_sent_again_as_answers():
    again = run(FRAUDS, *run(FRAUDS).labels, answers=True)
    assert [(each.transaction_id, each.labelled_at_ms) for each in again.labels] == [
        (key, 101) for key in REQUESTS
    ]


def test_a_conflict_is_left_alone_unless_overwritten():
    rows, earlier = [Outcome("audit", "fraud")], label("audit", "genuine", 500)
    kept = run(rows, earlier)
    assert (kept.conflicting, kept.labels) == ({"audit": "ana said genuine"}, [])
    (correction,) = run(rows, earlier, overwrite=True).labels
    assert (correction.verdict, correction.requested) == ("fraud", True)
    assert correction.labelled_at_ms > earlier.labelled_at_ms


def test_a_chargeback_does_not_settle_an_audit_that_nobody_could_tell():
    (lead,) = run([Outcome("audit", "fraud")], label("audit", "unknown", 5)).labels
    assert not lead.requested


def test_a_file_that_disagrees_with_itself_sends_neither_verdict():
    result = run([Outcome("a", "fraud"), Outcome("a", "genuine")], overwrite=True)
    assert (list(result.conflicting), result.labels) == (["a"], [])


def test_the_latest_label_wins_and_keeps_earlier_features():
    own = Transaction(1, {}, {})
    labels = [label("a", "genuine", 2), label("a", "fraud", 1, transaction=own)]
    assert latest_labels(labels) == {"a": label("a", "genuine", 2, transaction=own)}
