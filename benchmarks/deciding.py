"""Deciding in memory, against each library's own predict: python -m benchmarks.deciding

Both sides hold the same trees and get their input ready made, in the form that suits them. Each
uses as many cores as it does by default. The libraries give a probability, and Regraft a decision.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import lightgbm
import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

import regraft
from benchmarks.goals import report
from regraft.learning.imports import read_model
from regraft.learning.trees import measured

FEATURES, TRAINING_ROWS, LARGE = 20, 40_000, 1_000_000
NAMES = ["amount", *(f"feature_{place}" for place in range(1, FEATURES))]


def simulated(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, FEATURES))
    odds = -4.5 + matrix[:, :10] @ np.linspace(0.8, 0.1, 10) + matrix[:, 10] * matrix[:, 11]
    matrix[:, 0] = np.exp(4 + matrix[:, 0])
    return matrix, rng.random(rows) < 1 / (1 + np.exp(-odds))


def seconds(calls: list[Callable[[], object]], repeats: int, rounds: int) -> np.ndarray:
    """The best round of each call. They take turns, so that they meet the same machine."""
    best = np.full(len(calls), np.inf)
    for _ in range(rounds):
        for place, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[place] = min(best[place], (time.perf_counter() - start) / repeats)
    return best


def contenders() -> dict[str, tuple[regraft.Model, Callable[[np.ndarray], np.ndarray]]]:
    matrix, labels = simulated(TRAINING_ROWS, 0)
    table = pl.DataFrame(matrix, NAMES).with_columns(fraud=labels)
    imported = partial(
        regraft.import_model, data=table, label="fraud", amount="amount", review_cost=10
    )
    booster = lightgbm.LGBMClassifier(n_estimators=60, verbose=-1).fit(matrix, labels).booster_
    boosting = HistGradientBoostingClassifier(max_iter=60, early_stopping=False).fit(matrix, labels)
    tree = DecisionTreeClassifier(max_leaf_nodes=64, random_state=0).fit(matrix, labels)
    plain, splits = imported(tree).model, read_model(tree).base
    same_tree = replace(measured(splits.nodes, plain.history), rate=splits.values)
    return {
        "LightGBM, 60 trees": (imported(booster).model, booster.predict),
        "scikit-learn, 60 trees": (imported(boosting).model, boosting.predict_proba),
        "scikit-learn, one tree": (replace(plain, base=None, tree=same_tree), tree.predict_proba),
    }


def main() -> None:
    traffic = simulated(LARGE, 1)[0]
    for name, (model, predict) in contenders().items():
        for rows, repeats, rounds in ((1, 100, 15), (LARGE, 1, 3)):
            matrix = traffic[:rows]
            columns = dict(zip(NAMES, np.ascontiguousarray(matrix.T), strict=True))
            theirs = predict(matrix[:1000]).reshape(min(rows, 1000), -1)[:, -1]
            assert np.allclose(model.decide(columns).probability[:1000], theirs, atol=1e-9)
            calls = [partial(model.decide, columns), partial(predict, matrix)]
            own, rival = seconds(calls, repeats, rounds)
            scale, unit = (1e6, "µs") if rows == 1 else (1e3, "ms")
            figure = f"{rival / own:.1f}x, {own * scale:,.1f} against {rival * scale:,.1f} {unit}"
            report(f"Deciding {rows:,} in memory, {name}", figure, "2x", rival >= 2 * own)


if __name__ == "__main__":
    main()
