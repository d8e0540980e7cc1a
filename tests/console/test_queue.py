import math
import random

import pytest

from regraft.console import queue as queue_module
from regraft.console.queue import LabelQueue, RefusedError
from regraft.messages import Transaction
from tests.support.console import label, request

EXPIRY, LEASE, NOW = 10_000, 100, 1000


def queue_of(priorities, capacity=100):
    queue = LabelQueue(EXPIRY, LEASE, capacity)
    for key, priority in priorities.items():
        queue.add_request(request(key, priority, requested_at_ms=NOW))
    return queue


def leased(queue, operator, count=1, now_ms=NOW):
    return [each.transaction_id for each in queue.lease(operator, count, now_ms)]


def answer(queue, operator, key, verdict="fraud", now_ms=NOW):
    queue.add_label(given := queue.draft_label(operator, key, verdict, now_ms))
    return given


def test_the_lowest_priority_is_served_first():
    assert leased(queue_of({"a": 0.9, "b": 0.1, "c": 0.5}), "ana", 3) == ["b", "c", "a"]


def test_asking_again_renews_the_same_lease():
    queue = queue_of({"a": 0.5})
    assert leased(queue, "ana") == ["a"]
    queue.add_request(request("sooner", 0.1, requested_at_ms=NOW))
    assert leased(queue, "ana", now_ms=NOW + LEASE - 1) == ["a"]
    assert leased(queue, "ben", 2, NOW + LEASE + 1) == ["sooner"]


def test_a_request_comes_back_when_its_operator_walks_away():
    queue = queue_of({"a": 0.5})
    leased(queue, "ana")
    assert leased(queue, "ben", now_ms=NOW + LEASE - 1) == []
    assert leased(queue, "ben", now_ms=NOW + LEASE) == ["a"]
    with pytest.raises(RefusedError, match="ben holds it"):
        answer(queue, "ana", "a", now_ms=NOW + LEASE)


def test_a_late_answer_counts_if_nobody_else_took_the_request():
    queue = queue_of({"a": 0.5})
    leased(queue, "ana")
    answer(queue, "ana", "a", now_ms=NOW + 5 * LEASE)
    assert leased(queue, "ben", now_ms=NOW + 9 * LEASE) == []


def test_an_answer_carries_the_transaction_and_counts_only_once_added():
    queue = LabelQueue(EXPIRY, LEASE, 10)
    transaction = Transaction(5, {"amount": 3.5, "age": math.nan}, {"country": "GB"})
    queue.add_request(request("a", transaction=transaction, requested_at_ms=NOW))
    draft = queue.draft_label("ana", "a", "unknown", NOW)
    assert repr(draft) == repr(label("a", "unknown", NOW, transaction=transaction))
    assert queue.counts(NOW).leased == 1


def test_a_request_is_leased_as_it_came():
    queue, given = queue_of({}), request("a", card="c", lead=3, requested_at_ms=NOW)
    queue.add_request(given)
    assert queue.lease("ana", 1, NOW) == [given]


def test_a_label_read_before_its_request_keeps_it_out_until_withdrawn():
    queue = queue_of({})
    queue.add_label(label("a", at_ms=NOW + 1))
    queue.add_request(request("a", requested_at_ms=NOW))
    assert leased(queue, "ben") == []
    queue.add_label(label("a", "withdrawn", NOW + 2))
    assert leased(queue, "ben") == ["a"]


def test_the_echo_of_an_undone_answer_does_not_close_the_request_again():
    queue = queue_of({"a": 0.5})
    first = answer(queue, "ana", "a")
    undo = answer(queue, "ana", "a", "withdrawn")
    assert undo.labelled_at_ms > first.labelled_at_ms
    queue.add_label(first)
    assert leased(queue, "ben") == ["a"]
    assert queue.recent_answers("ana") == []


def test_only_its_author_changes_an_answer():
    queue = queue_of({"a": 0.5, "b": 0.6})
    answer(queue, "ana", "a")
    for verdict in ("genuine", "withdrawn"):
        with pytest.raises(RefusedError, match="ana has already answered"):
            answer(queue, "ben", "a", verdict)
    with pytest.raises(RefusedError, match="no answer to undo"):
        answer(queue, "ana", "b", "withdrawn")
    answer(queue, "ana", "a", "genuine")
    assert [each.verdict for each in queue.recent_answers("ana")] == ["genuine"]


def test_a_chargeback_leaves_the_audit_request_open():
    queue = queue_of({"a": 0.5})
    queue.add_label(label("a", at_ms=NOW, requested=False))
    assert leased(queue, "ana") == ["a"]


def test_old_requests_expire_even_when_leased_or_read_again():
    queue = queue_of({"a": 0.1, "b": 0.2})
    leased(queue, "ana", now_ms=NOW + EXPIRY - 1)
    with pytest.raises(RefusedError, match="expired"):
        answer(queue, "ana", "a", now_ms=NOW + EXPIRY)
    queue.add_request(request("b", requested_at_ms=NOW))
    counts = queue.counts(NOW + EXPIRY)
    assert (counts.waiting, counts.leased, queue.dropped) == (0, 0, {"expired": 2})


def test_a_full_queue_drops_the_last_in_line():
    queue = queue_of({"a": 0.5, "b": 0.9, "c": 0.1, "d": 0.7}, capacity=2)
    assert leased(queue, "ana", 9) == ["c", "a"]
    assert queue.dropped == {"overflow": 2}


def test_a_forgotten_answer_is_never_asked_for_again(monkeypatch):
    monkeypatch.setattr(queue_module, "MAX_ANSWERS", 3)
    queue = queue_of({})
    for n in range(10):
        queue.add_label(label(str(n), at_ms=NOW + n))
    for n in range(11):
        queue.add_request(request(str(n), requested_at_ms=NOW + n))
    assert leased(queue, "ana", 20) == ["10"]


@pytest.mark.parametrize("seed", range(20))
def test_at_random_nobody_shares_a_request_and_a_replay_in_any_order_agrees(seed):
    rng, queue, now_ms = random.Random(seed), queue_of({}), NOW
    written, holders = [], {}
    for step in range(400):
        now_ms += rng.randrange(20)
        operator, key = rng.choice("abc"), str(rng.randrange(step + 1))
        written.append(request(str(step), rng.random(), requested_at_ms=now_ms))
        queue.add_request(written[-1])
        for held in leased(queue, operator, rng.randint(1, 3), now_ms):
            holder, until_ms = holders.get(held, (operator, 0))
            assert holder == operator or until_ms <= now_ms
            holders[held] = operator, now_ms + LEASE
        try:
            verdict = rng.choice(["fraud", "withdrawn"])
            written.append(answer(queue, operator, key, verdict, now_ms))
            holders.pop(key, None)
        except RefusedError:
            pass
    replayed = LabelQueue(EXPIRY, LEASE, 100_000)
    for message in rng.sample(written * 2, 2 * len(written)):
        (replayed.add_label if hasattr(message, "verdict") else replayed.add_request)(message)
    last = {each.transaction_id: getattr(each, "verdict", "withdrawn") for each in written}
    still_open = {key for key, verdict in last.items() if verdict == "withdrawn"}
    assert len(still_open) < 400
    assert set(leased(replayed, "z", 1000, now_ms)) == still_open
