"""Simulated payments in three schemas, and models that Regraft and its rivals share."""

import io
import json
import pickle
import uuid
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import fastavro
import lightgbm
import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from regraft.learning.imports import read_model
from regraft.messages import Decision
from regraft.model.features import encode
from regraft.model.model import Model
from regraft.model.nodes import LEAF, Nodes
from regraft.model.tree import Tree
from regraft.offline.simulator import REVIEW_COST, ROLES, simulate
from regraft.offline.tables import load_dataset
from regraft.offline.training import TrainOptions, train_dataset
from regraft.streaming.formats.framing import single_object_prefix
from regraft.streaming.formats.schemas import schema_of

LEAVES = 256
BASE_TREES = 60
NESTING = {
    "card": "payer.card",
    "country": "payer.country",
    "card_type": "payer.card_type",
    "account_age_days": "payer.account_age_days",
    "payments_24h": "payer.payments_24h",
    "merchant_category": "merchant.category",
    "merchant_age_days": "merchant.age_days",
    "device_age_days": "device.age_days",
    "distance_km": "device.distance_km",
}


@dataclass
class Workload:
    """`distinct` messages, sent over and over to make `messages`."""

    name: str
    training_rows: int
    distinct: int
    messages: int
    noise_features: int = 0
    realistic: bool = False

    def payments(self, rows: int, seed: int, days: float) -> pl.DataFrame:
        return simulate(rows, seed=seed, days=days, noise_features=self.noise_features)

    @cached_property
    def live(self) -> pl.DataFrame:
        frame = self.payments(self.distinct, seed=1, days=14).drop("label")
        # The features vary as over a fortnight, but the times are those of a busy stream.
        times = pl.col("time").min() + pl.duration(milliseconds=pl.int_range(pl.len()))
        frame = frame.with_columns(time=times)
        if not self.realistic:
            return frame.with_columns(pl.col("time").dt.epoch("ms"))
        ids = [str(uuid.uuid5(uuid.NAMESPACE_OID, each)) for each in frame["id"]]
        return frame.with_columns(id=pl.Series(ids))

    @cached_property
    def paths(self) -> dict[str, str]:
        return NESTING if self.realistic else {}

    @cached_property
    def schema(self) -> dict:
        fields: dict = {}
        for column in self.live:
            _put(fields, self.paths.get(column.name, column.name), _type(column, self.realistic))
        if self.realistic:
            fields["metadata"] = {"type": "map", "values": "string"}
        return _record("Payment", fields)

    @cached_property
    def records(self) -> list[tuple[bytes, bytes]]:
        """Keys and values."""
        schema, prefix = fastavro.parse_schema(self.schema), single_object_prefix(self.schema)
        records = []
        for number, row in enumerate(self.live.iter_rows(named=True)):
            buffer = io.BytesIO()
            fastavro.schemaless_writer(
                buffer, schema, _nested(row, number) if self.realistic else row
            )
            records.append((row["card"].encode(), prefix + buffer.getvalue()))
        return records

    @cached_property
    def _training(self) -> tuple[Model, np.ndarray, np.ndarray]:
        """Regraft's own model gives the features, the cost rule and the sample of history."""
        dataset = load_dataset(self.payments(self.training_rows, seed=0, days=14), ROLES)
        model = train_dataset(dataset, TrainOptions(review_cost=REVIEW_COST, base="none")).model
        return model, encode(model.features, dataset.columns), dataset.labels

    @cached_property
    def tree(self) -> DecisionTreeClassifier:
        fitter = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=LEAVES,
            min_samples_leaf=20,
            max_features=12,
            random_state=0,
        )
        return fitter.fit(*self._training[1:])

    @cached_property
    def boosted(self) -> lightgbm.Booster:
        options = {"objective": "binary", "lambda_l2": 10, "seed": 0, "verbose": -1}
        return lightgbm.train(options, lightgbm.Dataset(*self._training[1:]), BASE_TREES)

    def model(self, base: bool = False) -> Model:
        """scikit-learn's tree, and LightGBM's trees as its base, in Regraft's form."""
        return replace(
            self._training[0],
            tree=as_tree(self.tree),
            base=read_model(self.boosted).base if base else None,
        )

    def for_rivals(self, folder: Path, base: bool) -> dict:
        """All that a rival needs to make the same decisions, with nothing of Regraft's imported."""
        (folder / "model.pickle").write_bytes(pickle.dumps(self.boosted if base else self.tree))
        model = self.model()
        nodes = model.tree.nodes
        columns = (nodes.feature, nodes.threshold, *nodes.children, nodes.missing_left)
        return {
            "schema": self.schema,
            "decision_schema": schema_of(Decision),
            "decision_prefix": single_object_prefix(schema_of(Decision)).hex(),
            "paths": [self.paths.get(name, name) for name in model.kinds],
            "categories": [each.categories or None for each in model.features],
            "review_cost": REVIEW_COST,
            "model": str(folder / "model.pickle"),
            "nodes": list(
                zip(*(each.tolist() for each in (*columns, model.tree.rate)), strict=True)
            ),
        }

    def input_settings(self, folder: Path) -> dict:
        (folder / "payment.avsc").write_text(json.dumps(self.schema))
        return {"schemas": [folder / "payment.avsc"], "fields": self.paths}


FLAT = Workload("32 fields", 200_000, 50_000, 2_000_000, noise_features=17)
REALISTIC = Workload("realistic schema", 200_000, 50_000, 1_500_000, realistic=True)
WIDE = Workload("200 fields", 60_000, 15_000, 450_000, noise_features=185)


def as_tree(classifier: DecisionTreeClassifier) -> Tree:
    fitted = classifier.tree_
    nodes = Nodes.of_numbers(
        np.where(fitted.children_left < 0, LEAF, fitted.feature),
        fitted.threshold,
        fitted.children_left,
        fitted.children_right,
        fitted.missing_go_to_left,
    )
    ids, rates = (
        np.arange(len(nodes), dtype=np.int32),
        fitted.value[:, 0, 1].clip(1e-6, 0.999999),
    )
    return Tree(nodes, ids, fitted.weighted_n_node_samples.copy(), rates, np.ones(len(nodes)))


def _type(column: pl.Series, realistic: bool) -> object:
    if column.name == "time":
        return {"type": "long", "logicalType": "timestamp-micros"} if realistic else "long"
    if realistic and column.name == "id":
        return {"type": "string", "logicalType": "uuid"}
    if realistic and column.name == "amount":
        return {"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2}
    if column.dtype.is_numeric():
        kind: object = "double" if column.dtype.is_float() else "long"
    elif realistic and column.name != "card" and not column.str.contains(r"\W").any():
        symbols = column.drop_nulls().unique().sort().to_list()
        kind = {"type": "enum", "name": column.name, "symbols": symbols}
    else:
        kind = "string"
    return ["null", kind] if column.has_nulls() else kind


def _put(tree: dict, path: str, value: object) -> None:
    parent, _, name = path.rpartition(".")
    (tree.setdefault(parent, {}) if parent else tree)[name] = value


def _record(name: str, fields: dict) -> dict:
    entries = [
        {
            "name": key,
            "type": _record(key.title(), kind) if key in ("payer", "merchant", "device") else kind,
        }
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": entries}


def _nested(row: dict, number: int) -> dict:
    row["amount"] = Decimal(f"{row['amount']:.2f}")
    record = {"metadata": {"order": f"order-{number}", "client": "checkout/4.2", "locale": "en-GB"}}
    for name, value in row.items():
        _put(record, NESTING.get(name, name), value)
    return record
