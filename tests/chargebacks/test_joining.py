from dataclasses import replace

import pytest

from regraft.durations import DAY
from regraft.messages import Chargeback, Label
from tests.support.chargebacks import START_MS, Shop


@pytest.fixture
def shop():
    shop = Shop()
    shop.trade(50)
    return shop


def verdicts(shop):
    return [(each.transaction_id, each.verdict) for each in shop.all(Label)]


def test_an_id_alone_becomes_a_label_with_the_logged_features_and_entities(shop):
    shop.send("0-7")
    (label,), made = shop.all(Label), shop.days[0][0]
    assert (label.verdict, label.requested) == ("fraud", False)
    assert label.transaction.time_ms == made.facts["time_ms"][7]
    assert label.transaction.numbers["risk"] == made.by_feature[1, 7]
    assert label.transaction.categories == {"country": made.categories["country"].tolist()[7]}
    assert label.transaction.entities == {name: each[7] for name, each in made.entities.items()}
    assert shop.windows[0].charged_back == label.transaction.amount == made.facts["amount"][7]


def test_a_receipt_accounts_for_every_row(shop):
    shop.send("0-1")
    old, undone = Chargeback("old", START_MS - 9 * DAY), Chargeback("0-3", reversed=True)
    receipt = shop.send("0-1", "0-2", "0-2", undone, old, "nobody")
    assert (receipt.matched, receipt.reversed, receipt.repeated) == (1, 1, 2)
    assert (receipt.before_log, receipt.not_found, receipt.not_found_ids) == (1, 1, ["nobody"])
    assert verdicts(shop) == [("0-1", "fraud"), ("0-2", "fraud"), ("0-3", "genuine")]


@pytest.mark.parametrize("order", [(False, True), (True, False), (False, True, False)])
def test_a_reversal_wins_in_any_order_and_across_restarts(shop, order):
    for undone in order:
        shop.step(Chargeback("0-1", reversed=undone))
        shop.restart()
    assert verdicts(shop)[-1] == ("0-1", "genuine")
    assert shop.report.joined == sum(each.chargebacks for each in shop.windows.values()) == 0


def test_one_that_comes_before_its_decision_is_logged_is_joined_later(shop):
    assert shop.send("1-5", Chargeback("1-6", reversed=True)).not_found == 2
    shop.step(Chargeback("1-6"))
    shop.restart()
    shop.trade(50)
    shop.step()
    assert sorted(verdicts(shop)) == [("1-5", "fraud"), ("1-6", "genuine")]
    assert shop.report.waiting == 0


def test_an_unknown_id_is_given_up_only_after_the_log_has_gone_on_for_a_week(shop):
    shop.send("nobody")
    shop.now_ms += 30 * DAY
    shop.step()
    assert (shop.report.waiting, shop.report.given_up) == (1, 0)
    for _ in range(45):
        shop.trade(1)
    shop.step()
    assert (shop.report.waiting, shop.report.given_up) == (0, 1)


def test_an_import_waits_for_all_its_rows_and_one_cut_short_is_not_lost(shop):
    row = Chargeback("0-1", import_id="file", import_size=3)
    shop.step(row)
    shop.step(replace(row, transaction_id="0-2"))
    assert verdicts(shop) == []
    shop.now_ms += DAY
    shop.step()
    assert shop.report.receipts[-1].matched == 2
