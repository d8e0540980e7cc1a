import numpy as np
import polars as pl
import pytest

from benchmarks.kafka.profiled import COUNTS, counted_once, probes
from regraft.model.columns import Texts
from regraft.offline.simulator import simulate
from regraft.profiles import Entity, Key, Profiles

PAYMENTS = simulate(3000, days=60, schemes=True).with_columns(id=pl.int_range(pl.len()))
PROBES = pl.concat([probes(PAYMENTS, 0), probes(PAYMENTS, 1)])


def logged(counted):
    rows = pl.concat([counted, PROBES])
    hashes = {name: Key.of("").hashes(Texts.of(rows[name].fill_null(""))) for name in COUNTS}
    times_ms = rows["time"].dt.epoch("ms").to_numpy()
    entities = [Entity(name, name) for name in COUNTS]
    seen = Profiles().observe(entities, hashes, times_ms, np.ones(len(rows)), times_ms.max())
    features = {f"number_{name}": values for name, values in seen.columns.items()}
    return pl.DataFrame({"transaction_id": rows["id"].cast(pl.String), **features})


@pytest.mark.parametrize(
    ("counted", "wrong"),
    [(PAYMENTS, 0), (PAYMENTS[1:], 4), (pl.concat([PAYMENTS[:1], PAYMENTS]), 4)],
    ids=["each once", "the oldest missed", "the oldest twice"],
)
def test_one_payment_missed_or_repeated_fails_each_probe_of_its_card_and_merchant(counted, wrong):
    assert counted_once(pl.concat([PAYMENTS, PROBES]), logged(counted)).wrong == wrong


def test_a_probe_with_no_decision_fails():
    assert counted_once(pl.concat([PAYMENTS, PROBES]), logged(PAYMENTS)[:-1]).wrong == 1
