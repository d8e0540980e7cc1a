import numpy as np
import pytest

from regraft.durations import DAY, HOUR, MINUTE
from regraft.estimation import ledger as module
from regraft.estimation.clock import Clock
from regraft.estimation.ledger import Ledger
from regraft.messages import Label, Transaction
from regraft.packing import pack, unpack
from tests.support.loop import START_MS, label, request


def take(ledger, *inputs, now_ms=0):
    return ledger.take(inputs, Clock(), now_ms, 3 * DAY)


def test_a_label_read_before_its_request_waits_for_it():
    ledger = Ledger()
    assert not len(take(ledger, label("a", "fraud")).fresh)
    assert take(ledger, request("a")).fresh.labels.tolist() == [1]


def test_repeated_requests_and_labels_count_once():
    ledger = Ledger()
    first = take(ledger, request("a"), request("a"), label("a", "fraud"))
    again = take(ledger, request("a"), label("a", "fraud"))
    assert (len(first.requested), len(first.fresh)) == (1, 1)
    assert (len(again.requested), len(again.fresh)) == (0, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_label_wins_in_whichever_order_they_are_read(order):
    ledger = Ledger()
    take(ledger, request("a"))
    for answer in [label("a", "fraud", at_ms=1), label("a", "genuine", at_ms=2)][::order]:
        take(ledger, answer)
    assert ledger.latest(10, 10).labels.tolist() == [0]


@pytest.mark.parametrize("verdict", ["unknown", "withdrawn"])
def test_a_label_taken_back_is_unknown_and_not_genuine(verdict):
    ledger = Ledger()
    take(ledger, request("a"), label("a", "fraud"))
    assert np.isnan(take(ledger, label("a", verdict, at_ms=2)).after["label"]).all()
    assert not len(ledger.latest(10, 10))


def test_frauds_that_are_answered_sooner_do_not_look_commoner():
    random, ledger, due, seen = np.random.default_rng(0), Ledger(), [], []
    for minute in range(1500):
        fraud = random.random() < 0.1
        delay = 1 if fraud else random.exponential(200)
        due.append((minute + delay, label(str(minute), "fraud" if fraud else "genuine")))
        answers = [answer for at, answer in due if minute - 1 < at <= minute]
        seen += take(
            ledger, request(str(minute)), *answers, now_ms=minute * MINUTE
        ).fresh.labels.tolist()
    assert len(seen) > 500
    assert np.mean(seen[:150]) < 0.2
    assert np.mean(seen) == pytest.approx(0.1, abs=0.035)


def test_an_unanswered_request_is_passed_over_and_its_late_label_is_no_evidence():
    ledger = Ledger()
    for n in range(20):
        take(ledger, request(str(n)), label(str(n), "genuine"))
    assert not len(take(ledger, request("silent"), request("next"), label("next", "fraud")).fresh)
    assert take(ledger, now_ms=HOUR).fresh.labels.tolist() == [1]
    late = take(ledger, label("silent", "fraud"), now_ms=DAY)
    assert (len(late.fresh), late.after["label"].tolist()) == (0, [1])


def test_slow_reviews_do_not_hold_up_audits():
    news = take(Ledger(), request("r", reason="flagged"), request("a"), label("a", "genuine"))
    assert len(news.fresh) == 1


def test_ten_frauds_on_one_card_are_one_piece_of_evidence():
    requests = [request(str(n), card="card") for n in range(10)]
    news = take(Ledger(), *requests, *(label(str(n), "fraud") for n in range(10)))
    assert (len(news.fresh.without_repeats()), len(news.fresh)) == (1, 10)


def repeats_among(frauds, seed):
    """Which of the frauds are taken for repeats, after 200 labels of unrelated payments."""
    random, ledger = np.random.default_rng(seed), Ledger()

    def payment(name, **shared):
        own = {"account": 1000, "device": 300, "hour": 24, "items": 5}
        values = {field: float(random.integers(count)) for field, count in own.items()}
        return request(name, amount=random.random(), **values | {"shop": "any"} | shared)

    for n in range(200):
        take(ledger, payment(str(n)), label(str(n), "fraud" if n % 10 == 0 else "genuine"))
    return [
        bool(take(ledger, payment(f"f{n}", **own), label(f"f{n}", "fraud")).fresh.rows["repeat"][0])
        for n, own in enumerate(frauds)
    ]


def test_with_no_card_a_few_frauds_alike_are_one_and_many_are_a_pattern():
    alike = {"account": 7.5, "device": 0.5, "hour": 3.0, "items": 2.0, "shop": "games"}
    repeats = np.mean([repeats_among([alike] * 14, seed) for seed in range(5)], axis=0)
    assert repeats[0] == 0
    assert repeats[1:5].mean() > 0.8
    assert not repeats[-4:].any()


def test_frauds_of_many_cards_at_one_new_shop_each_count():
    assert np.mean([repeats_among([{"shop": "new"}] * 20, seed) for seed in range(5)]) < 0.05


def test_a_chargeback_is_a_tip_once_and_never_evidence():
    ledger = Ledger()
    chargeback = Label("a", "fraud", "bank", 1, Transaction(START_MS, {"amount": 9.0}, {}), False)
    news = take(ledger, request("a"), chargeback)
    assert (news.tips.values.tolist(), len(news.fresh), len(news.after)) == ([[9.0]], 0, 0)
    assert not len(take(ledger, chargeback).tips)


def test_fields_are_matched_by_name_as_models_come_and_go():
    ledger = Ledger()
    take(ledger, request("a", amount=1.0), label("a", "fraud"))
    take(ledger, request("b", shop="new", amount=2.0), label("b", "fraud"))
    columns = (
        unpack(Ledger, pack(ledger)).latest(9, 9).columns({"shop": "category", "amount": "number"})
    )
    assert (columns["shop"].tolist(), columns["amount"].tolist()) == ([None, "new"], [1, 2])


def test_the_oldest_requests_make_way_and_their_categories_are_forgotten(monkeypatch):
    monkeypatch.setattr(module, "CAPACITY", 256)
    ledger = Ledger(names_limit=256)
    for n in range(2000):
        take(ledger, request(str(n), shop=f"shop {n}"), label(str(n), "genuine"))
    assert (len(ledger.lines[0].rows), len(ledger.lines[0].slots)) == (256, 256)
    assert len(ledger.names) < 600
    assert ledger.latest(1, 1).columns({"shop": "category"})["shop"].tolist() == ["shop 1999"]
