from dataclasses import replace

import numpy as np
import pytest

from regraft.durations import DAY, HOUR
from regraft.model.benefit import BenefitMatrix
from regraft.model.history import Examples
from regraft.offline.retraining import LiveRows, Schedule, retrain
from regraft.settings import Budget

ROWS_A_DAY, DAYS = 1000, 6
ROWS = np.arange(ROWS_A_DAY * DAYS)
FLAGGED = ROWS % 10 == 0
DAILY = Schedule(DAY, Budget(share=0.02), delay_ms=0, flagged_are_labelled=False)


def labels_seen(schedule, labels=0.0):
    """The rows that each retraining was given. A row's one feature is its number."""
    seen = []

    def predict(matrix):
        return np.where(FLAGGED[matrix[:, 0].astype(int)], 0.9, 0.01)

    def learn(examples):
        seen.append(examples.matrix[:, 0].astype(int))
        return predict

    live = LiveRows(ROWS[:, None] * 1.0, ROWS * 0 + labels, ROWS * DAY // ROWS_A_DAY, ROWS * 0.0)
    history = Examples(np.zeros((0, 1)), np.zeros(0), np.zeros(0))
    retrain(learn, predict, history, live, BenefitMatrix(), schedule)
    return seen


@pytest.mark.parametrize("budget", [Budget(share=0.02), Budget(per_day=20)])
def test_retraining_spends_exactly_its_budget(budget):
    assert list(map(len, labels_seen(replace(DAILY, budget=budget)))) == [20, 40, 60, 80, 100]


def test_a_label_is_not_used_before_its_delay_has_passed():
    seen = labels_seen(replace(DAILY, budget=Budget(share=1), delay_ms=36 * HOUR))
    assert [rows.max() for rows in seen] == [500, 1500, 2500, 3500]


def test_reviews_come_on_top_of_the_budget():
    first = labels_seen(replace(DAILY, flagged_are_labelled=True))[0]
    assert (FLAGGED[first].sum(), (~FLAGGED[first]).sum()) == (100, 20)


def test_the_outcome_of_a_declined_transaction_is_never_seen():
    assert not FLAGGED[labels_seen(replace(DAILY, flagged_can_be_bought=False))[-1]].any()


def test_with_chargebacks_it_learns_each_matured_row_once_and_no_unreviewed_flag():
    last = labels_seen(replace(DAILY, chargeback_delay_ms=2 * DAY))[-1]
    matured = last[last < 3 * ROWS_A_DAY]
    assert sorted(matured[~FLAGGED[matured]]) == ROWS[:3000][~FLAGGED[:3000]].tolist()
    assert FLAGGED[matured].sum() <= 60
    assert len(last) - len(matured) == 40


def test_an_unknown_outcome_is_not_learnt_from():
    assert labels_seen(DAILY, labels=np.nan) == []
