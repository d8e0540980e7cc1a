"""The Python API. Each function runs the same code as the command of its name."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Required, TypedDict, TypeVar, Unpack, cast

import polars as pl

from regraft.model import storage
from regraft.model.benefit import BenefitMatrix
from regraft.model.explain import Explanation
from regraft.model.model import Model
from regraft.offline import scoring
from regraft.offline.currencies import Rates, load_converted, stated_money
from regraft.offline.tables import Roles, Source
from regraft.offline.tables.frames import PandasFrame

# What needs scikit-learn is imported on use, so that a program that only decides starts quickly.
if TYPE_CHECKING:
    from regraft.learning.one_scan import Stopping
    from regraft.offline.backtest import Backtest
    from regraft.offline.training import BaseChoice, Trained, TrainOptions

Frame = TypeVar("Frame", bound=pl.DataFrame | PandasFrame)


class Amounts(TypedDict, total=False):
    """How a table gives its amounts. For a model that exists, by default as its history did."""

    currency: str | None
    rates: Rates | None
    amounts_in: str | None
    minor_units: bool | None


class Training(Amounts, total=False):
    """The options of `regraft train`."""

    label: Required[str]
    amount: str | None
    time: str | Sequence[str] | None
    time_unit: str | None
    id: str | None
    weight: str | None
    base_field: str | None
    positive: object
    ignore: str | Sequence[str]
    keep: str | Sequence[str]
    category: str | Sequence[str]
    card: str | None
    entity: str | Sequence[str]
    review_cost: float | None
    benefit: BenefitMatrix | None
    base: "BaseChoice"
    seed: int
    stopping: "Stopping"
    confidence: float
    batches: int | None
    holdout: Source | None


class TimedTraining(Training, total=False):
    """With how late production learns outcomes, for profiles."""

    label_delay: str
    chargeback_delay: str


def train(data: Source, **options: Unpack[TimedTraining]) -> "Trained":
    """Fits a first model to a labelled file or frame. The result has `.model` and `.report`."""
    from regraft.offline import training

    return training.train(data, *_parsed(options))


def import_model(
    model: Any, data: Source, *, missing: float | None = None, **options: Unpack[TimedTraining]
) -> "Trained":
    """Makes a model around a LightGBM or XGBoost file or model, or a fitted scikit-learn one."""
    from regraft.offline.training import imported

    return imported.import_model(model, data, *_parsed(options), missing)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    storage.save(model, Path(path))


def load(path: str | os.PathLike[str]) -> Model:
    return storage.load(Path(path))


def decide(
    model: Model,
    frame: Frame,
    *,
    id: str | None = None,
    allow_unseen: bool = False,
    **amounts: Unpack[Amounts],
) -> Frame:
    """A decision for each row, in the same kind of frame. A pandas frame keeps its index.

    Warns if far more categories are unseen than in training, unless `allow_unseen`.
    """
    scores = scoring.score(model, frame, id, allow_unseen, stated_money(**amounts))
    for found in scores.unseen:
        if found.is_notable and not allow_unseen:
            warnings.warn(str(found), stacklevel=2)
    decisions = scores.decisions
    if hasattr(frame, "iloc"):
        pandas: Any = frame
        columns = {column.name: column.to_numpy() for column in decisions}
        return cast(Frame, type(pandas)(columns, index=pandas.index))
    return cast(Frame, decisions)


def explain(
    model: Model,
    data: Source,
    row: int | None = None,
    *,
    id: object = None,
    **amounts: Unpack[Amounts],
) -> Explanation:
    """Why the transaction at a position, or with an id, is decided as it is."""
    return scoring.explain_row(model, data, row, id, money=stated_money(**amounts))


def backtest(
    data: Source,
    *,
    history: float = 0.2,
    label_budget: float | str = 0.01,
    label_delay: str = "1h",
    chargeback_delay: str | None = None,
    window: str | None = None,
    frozen: bool = False,
    declined: bool = False,
    **options: Unpack[Training],
) -> "Backtest":
    """Replays history through the whole loop. The result has `.summary()` and `.decisions()`."""
    from regraft.offline import backtest as replay

    roles, training = _parsed(options)
    dataset, money = load_converted(data, roles, training.money)
    training = replace(training, money=money)
    chosen = replay.BacktestOptions.parse(
        training, history, label_budget, label_delay, window, frozen, declined, chargeback_delay
    )
    return replay.backtest(dataset, chosen)


def _parsed(options: Training) -> "tuple[Roles, TrainOptions]":
    from regraft.offline.training.options import OutcomeTiming, TrainOptions

    given: dict[str, Any] = dict(options)
    if unknown := given.keys() - TimedTraining.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    positive = given.get("positive")
    given["positive"] = None if positive is None else str(positive)
    roles = {field.name: given.pop(field.name) for field in fields(Roles) if field.name in given}
    amounts = {name: given.pop(name) for name in Amounts.__annotations__ if name in given}
    delays = {
        name: given.pop(name) for name in ("label_delay", "chargeback_delay") if name in given
    }
    money, timing = stated_money(**amounts), OutcomeTiming.parse(**delays)
    return Roles.of(**roles), TrainOptions(**given, money=money, timing=timing)
