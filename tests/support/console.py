"""Small models and messages for the console, and a console with no Kafka behind it."""

from dataclasses import replace

import numpy as np

from regraft.durations import HOUR, wall_ms
from regraft.messages import (
    Change,
    DriftReport,
    Estimate,
    Label,
    LabelRequest,
    ModelVersion,
    Transaction,
    WindowReport,
)
from regraft.model.benefit import BenefitMatrix
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.model import Graft, Model
from regraft.model.nodes import LEAF, Nodes
from regraft.model.rules import Condition, Rule
from regraft.model.tree import Tree

PASSWORD = "correct horse battery"
EMAIL, BALANCE = "ada@example.org", 8642.0
"""Values of the fields that tests mask. The tree and the graft test for them too."""
RULE = Rule((Condition("amount", above=40), Condition("email", category=EMAIL)))


def small_model(**changes):
    """amount > 100 leads to a split on balance, with leaves 3 and 4. The other leaf is 1."""

    def codes(*values):
        return np.array(values, np.int32)

    nodes = Nodes(
        feature=codes(0, LEAF, 1, LEAF, LEAF),
        threshold=np.array([100, 0, BALANCE, 0, 0], float),
        left=codes(1, LEAF, 3, LEAF, LEAF),
        right=codes(2, LEAF, 4, LEAF, LEAF),
        missing_left=np.zeros(5, bool),
        category_start=codes(0, 0, 0, 0, 0),
        category_count=codes(0, 0, 0, 0, 0),
        category_left=np.zeros(0, bool),
    )
    seen, rate = np.array([100.0, 80, 20, 15, 5]), np.array([0.02, 0.001, 0.1, 0.12, 0.04])
    model = Model(
        features=(Feature("amount"), Feature("balance"), Feature("email", "category", (EMAIL,))),
        tree=Tree(nodes, codes(0, 1, 2, 3, 4), seen, rate, np.ones(5)),
        history=Examples(np.array([[10.0, 1, 0], [200, 2, 1]]), np.array([0.0, 1]), np.ones(2)),
        benefit=BenefitMatrix.with_review_cost(5),
        amount="amount",
    )
    return replace(model, **changes)


def grafted_model():
    model = small_model(grafts=(Graft(9, RULE, 0.5),))
    return replace(model, tree=model.tree.with_multiplier(4, 3))


def version(number, status="live", model=None, kind="publish", summary="A model", **changes):
    change = Change(kind, summary, "For a test.", [9])
    now_ms, parent = wall_ms(), number - 1 or None
    made = ModelVersion(
        number, parent, status, change, "updater", now_ms, now_ms, model or small_model()
    )
    return replace(made, **changes)


def request(key, priority=0.5, reason="flagged", **changes):
    made = LabelRequest(
        transaction_id=key,
        transaction=Transaction(wall_ms(), {"amount": 250.0, "balance": BALANCE}, {"email": EMAIL}),
        shown={"merchant": "Corner Shop"},
        card=None,
        reason=reason,
        chance=1.0 if reason == "flagged" else 0.0123,
        priority=priority,
        amount=250.0,
        probability=0.4375,
        tree_probability=0.4375,
        flagged=reason == "flagged",
        leaf=3,
        model_version=1,
        requested_at_ms=wall_ms(),
    )
    return replace(made, **changes)


def label(key, verdict="fraud", at_ms=None, by="ana", **changes):
    return Label(key, verdict, by, wall_ms() if at_ms is None else at_ms, **changes)


def window(start_ms, loss=100.0, **changes):
    share = Estimate(0.5, 0.3, 0.7)
    made = WindowReport(
        start_ms=start_ms,
        end_ms=start_ms + HOUR,
        closed=True,
        transactions=1000,
        flagged=10,
        labels_requested=10,
        labels=9,
        reviews=10,
        expected_loss=80.0,
        sampled_loss=loss,
        loss=Estimate(loss, loss / 2, loss * 2),
        missed_fraud=Estimate(loss / 2, 0, loss),
        precision=share,
        recall=share,
        error_rate=share,
        leaf_shift=0.01,
    )
    return replace(made, **changes)


def drift(**changes):
    now_ms = wall_ms()
    made = DriftReport(
        time_ms=now_ms,
        reported_at_ms=now_ms,
        model_version=1,
        loss_alarm=False,
        last_label_at_ms=now_ms,
        labels_saved=0,
        leaf_shift=0.01,
        shifted_features=[],
        suspicious_leaves=[],
        cases=[],
    )
    return replace(made, **changes)


class Recorder:
    """A backend that keeps what it is given, or raises `failure`."""

    def __init__(self):
        self.labels, self.commands, self.failure = [], [], None
        self.chargebacks, self.receipt = [], None

    def send(self, labels):
        if self.failure:
            raise self.failure
        self.labels += labels

    def command(self, action, author, reason, version):
        if self.failure:
            raise self.failure
        self.commands.append((action, author, reason, version))
        return version

    def charge_back(self, chargebacks):
        self.chargebacks += chargebacks
        return self.receipt

    def find_version(self, number):
        return version(number, summary="From far back")
