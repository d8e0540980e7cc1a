"""Labels reach profiles through the scorer, and the console shows profiles in words."""

from functools import cache

import numpy as np
import pytest

import regraft
from regraft.console.history import History
from regraft.console.masking import Mask
from regraft.console.packed import PackedRequest
from regraft.console.views.requests import request_view
from regraft.durations import DAY, HOUR
from regraft.messages import Change, Label, ModelVersion
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.offline.loop import requests_in
from regraft.scorer.core import Scorer
from regraft.settings import Settings
from tests.support.raw_payments import OPTIONS, START_MS, raw_payments

SUSPECT = "uncleared fraud at this merchant"
CHEAP, DEAR = 1.0, 123_456.0
"""Never worth a review, and always."""


@cache
def version():
    model = regraft.train(raw_payments(4000, 20), **OPTIONS, base="boosted").model
    return ModelVersion(1, None, "live", Change("publish", "", "", []), "test", 0, 0, model)


def scorer(**sections):
    core = Scorer(Settings(secret="secret", **sections))
    core.accept(version())
    return core


def pay(core, merchants, hour, amount=CHEAP):
    count, now_ms = len(merchants), START_MS + hour * HOUR
    batch = Batch(
        Texts.of([f"{hour}-{row}" for row in range(count)]),
        np.full(count, now_ms),
        np.zeros(count, np.int32),
        {"amount": np.full(count, amount)},
        cards=Texts.of([f"card-{hour}-{row}" for row in range(count)]),
        entities={"merchant": Texts.of(merchants)},
    )
    return core.score(batch, now_ms)


def answer(core, request, verdict, at_ms=START_MS + DAY):
    kept = PackedRequest.of(request).unpacked()
    core.learn([Label(kept.transaction_id, verdict, "ana", at_ms, kept.transaction)])


def test_a_label_makes_a_merchant_suspect_at_once_and_its_withdrawal_releases_it():
    core = scorer()
    (request,) = requests_in(pay(core, ["a"], 0, DEAR))
    answer(core, request, "fraud")
    np.testing.assert_array_equal(pay(core, ["a", "b", ""], 1).columns[SUSPECT], [1, 0, np.nan])
    answer(core, request, "withdrawn", START_MS + 2 * DAY)
    assert pay(core, ["a"], 2).columns[SUSPECT] == 0


@pytest.mark.parametrize("suspects", [1, 100])
def test_follow_ups_go_to_a_suspects_next_payments_within_the_budget(suspects):
    core = scorer(labels={"budget": 0.02})
    answer(core, requests_in(pay(core, ["stolen"], 0, DEAR))[0], "fraud")
    merchants = ["stolen"] * suspects + [f"shop-{row}" for row in range(200 - suspects)]
    asked = [each for hour in range(1, 201) for each in requests_in(pay(core, merchants, hour))]
    theirs = [each for each in asked if each.transaction.numbers[SUSPECT]]
    assert len(asked) == pytest.approx(0.02 * 200 * 200, rel=0.12)
    assert sum(1 / each.chance for each in theirs) == pytest.approx(200 * suspects, rel=0.25)
    if suspects == 1:
        assert len(theirs) > 20 * 0.02 * 200
        assert {each.reason for each in theirs} == {"follow_up"}


@pytest.mark.parametrize("mask", [(), ("amount",)])
def test_the_console_says_what_is_known_and_a_masked_amount_stays_hidden(mask):
    core, history = scorer(), History()
    history.versions[1] = version()
    answer(core, requests_in(pay(core, ["a"], 0, DEAR))[0], "fraud")
    (request,) = requests_in(pay(core, ["a"], 48, DEAR))
    masks = Mask(Settings(console={"mask": mask}), version().model)
    view = request_view(request, history, masks, reasons=True)
    assert "fraud confirmed at this merchant 2 days ago" in view.profiles
    assert list(view.fields) == ["amount"]
    assert any(each.words for each in view.score.influences)
    assert ("123,456" in view.model_dump_json()) == (not mask)
