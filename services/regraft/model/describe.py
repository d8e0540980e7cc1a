"""A leaf, a tree, and the difference between two models, in words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from regraft.model.base import Ensemble, Upstream
from regraft.model.features import Feature
from regraft.model.model import Graft, Model
from regraft.model.nodes import LEAF, Nodes
from regraft.model.rules import Condition

MAX_LISTED = 6
EVERYTHING = "every transaction"

Step = tuple[int, bool]
"""A split's place in the arrays, and whether the path goes left there."""


def percent(share: float) -> str:
    """Three figures, since small probabilities matter."""
    return f"{np.format_float_positional(100 * share, 3, fractional=False, trim='-')}%"


def conditions(model: Model, steps: Sequence[Step]) -> tuple[str, ...]:
    """What the steps ask of a transaction: one condition for each feature that they test."""
    nodes = model.tree.nodes
    by_feature: dict[int, list[Step]] = {}
    for step in steps:
        by_feature.setdefault(int(nodes.feature[step[0]]), []).append(step)
    return tuple(_condition(model.features[f], nodes, own) for f, own in by_feature.items())


def _condition(feature: Feature, nodes: Nodes, steps: Sequence[Step]) -> str:
    or_missing = all(nodes.missing_left[node] == left for node, left in steps)
    if feature.kind == "category":
        admitted = np.ones(feature.unseen + 1, bool)
        for node, left in steps:
            codes_left = np.flatnonzero(nodes.categories_left(node))
            admitted &= np.isin(np.arange(len(admitted)), codes_left) == left
        return _one_of(feature, admitted.tolist(), or_missing)
    above = max((nodes.threshold[n] for n, left in steps if not left), default=-math.inf)
    at_most = min((nodes.threshold[n] for n, left in steps if left), default=math.inf)
    return str(Condition(feature.name, above, at_most, or_missing=or_missing))


def _one_of(feature: Feature, admitted: list[bool], or_missing: bool) -> str:
    """The side that takes unseen categories is named by what it leaves out."""
    *known, unseen = admitted
    names = [
        f'"{n}"' for n, inside in zip(feature.categories, known, strict=True) if inside != unseen
    ]
    if not names:
        return str(
            Condition(feature.name, -math.inf if unseen else math.inf, or_missing=or_missing)
        )
    if len(names) > MAX_LISTED:
        names[MAX_LISTED - 1 :] = [f"{len(names) - MAX_LISTED + 1} others"]
    listed = " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    test = f"is not {listed}" if unseen else f"is {listed}"
    return f"{feature.name} {test}{', or is missing' if or_missing else ''}"


def describe_branch(model: Model, place: int, went_left: bool) -> str:
    """One side of one split."""
    return conditions(model, [(place, went_left)])[0]


def describe_leaf(model: Model, leaf_id: int) -> str:
    """The transactions that reach a node of the tree, or a graft."""
    for graft in model.grafts:
        if graft.id == leaf_id:
            return str(graft.rule)
    return " and ".join(conditions(model, model.tree.path(leaf_id))) or EVERYTHING


def describe_profiles(model: Model) -> list[str]:
    if not model.entities:
        return []
    rows = model.warm.payments if model.warm else {}
    kept = (
        f"{e.column} ({len(rows[e.name]):,} known)" if e.name in rows else e.column
        for e in model.entities
    )
    return [f"Profiles: {', '.join(kept)}. With the time they give {len(model.derived)} features."]


def describe_base(model: Model) -> str:
    match model.base:
        case Ensemble(kind=kind, roots=roots):
            return f"{kind}, {len(roots):,} trees"
        case Upstream(feature=place, as_given=as_given):
            use = "as given" if as_given else "calibrated"
            return f"the score in {model.features[place].name}, {use}"
    return "none"


def describe_money(model: Model) -> list[str]:
    """A line on its currency and how amounts are brought into it, if anything is known."""
    money = model.money
    facts = [f"counted in {money.currency}"] if money.currency else []
    facts += ["given in minor units"] if money.minor_units else []
    facts += [f"each one's currency is in {money.field}"] if money.field else []
    if rates := [
        f"{code} {rate:g}" for code, rate in money.rates.items() if code != money.currency
    ]:
        facts.append(f"rates {', '.join(rates)}")
    return [f"Amounts: {'; '.join(facts)}."] if facts else []


def describe_model(model: Model) -> list[str]:
    """Its parts, its cost rule, its figures from training, and its tree."""
    features = (
        f"{f.name} ({len(f.categories):,} categories)" if f.kind == "category" else f.name
        for f in model.inputs
    )
    lines = [
        f"Features: {', '.join(features)}",
        f"Base: {describe_base(model)}",
        f"History: {len(model.history):,} rows that stand for {model.history.weights.sum():,.0f}",
        *describe_money(model),
        *describe_profiles(model),
        "",
        "Benefit",
    ]
    unit = model.money.suffix
    for outcome, payoff in vars(model.benefit).items():
        terms = [f"{payoff.fixed:g}{unit}"] if payoff.fixed or not payoff.share else []
        terms += [f"{payoff.share:g} x {model.amount}"] if payoff.share else []
        lines.append(f"  {outcome.replace('_', ' '):17}{' + '.join(terms).replace('+ -', '- ')}")
    if model.validation:
        lines += ["", "On the holdout, at training"]
        for name, value in model.validation.items():
            figure = percent(value) if name in ("precision", "recall") else f"{value:,.0f}"
            lines.append(f"  {name.replace('_', ' '):17}{figure}{unit * (name == 'saved')}")
    title = f"Tree: {len(model.tree.leaves):,} leaves, {len(model.grafts):,} grafts"
    return [*lines, "", title, *(f"  {line}" for line in describe_tree(model))]


def describe_tree(model: Model) -> list[str]:
    """The grafts, and then a line for each branch, indented by its depth."""
    tree, nodes = model.tree, model.tree.nodes
    lines = [_graft(graft) for graft in model.grafts]
    if model.level != 1:
        lines.append(f"every leaf: odds x{model.level:.3g}")
    waiting: list[tuple[int, int, str]] = [(0, -1, EVERYTHING)]
    while waiting:
        node, depth, test = waiting.pop()
        line = "  " * depth + test
        if nodes.feature[node] == LEAF:
            odds = f", odds x{tree.multiplier[node]:.3g}" if tree.multiplier[node] != 1 else ""
            share, rate = percent(tree.seen[node] / tree.seen[0]), percent(tree.rate[node])
            lines.append(f"{line}: leaf {tree.ids[node]}, {share} of traffic, {rate} fraud{odds}")
            continue
        if node:
            lines.append(line)
        for child, left in ((nodes.right[node], False), (nodes.left[node], True)):
            waiting.append((int(child), depth + 1, describe_branch(model, node, left)))
    return lines


def _graft(graft: Graft) -> str:
    return f"{graft.rule}: leaf {graft.id}, grafted, adds {percent(graft.rate)} fraud"


def describe_changes(old: Model, new: Model) -> list[str]:
    """A sentence for each difference that can change a decision."""
    return [*_frame_changes(old, new), *_tree_changes(old, new), *_graft_changes(old, new)]


def _frame_changes(old: Model, new: Model) -> Iterator[str]:
    for verb, one, other in (("Added", new, old), ("Removed", old, new)):
        if names := [name for name in one.kinds if name not in other.kinds]:
            yield f"{verb} the features {', '.join(names)}."
    if (old.benefit, old.amount) != (new.benefit, new.amount):
        yield "Changed the cost rule."
    if describe_money(old) != (now := describe_money(new)):
        yield " ".join(["Changed the currency or its rates.", *now])
    if old.level != new.level:
        yield f"Changed the odds in every leaf from x{old.level:.3g} to x{new.level:.3g}."
    if not _same(old.base, new.base):
        yield f"Replaced the base ({describe_base(old)}) with a new one ({describe_base(new)})."


def _same(one: object, other: object) -> bool:
    """Compares dataclasses that hold arrays."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, np.ndarray):
        return np.array_equal(one, np.asarray(other), equal_nan=True)
    names = getattr(one, "__dataclass_fields__", None)
    return all(_same(getattr(one, n), getattr(other, n)) for n in names) if names else one == other


def _tree_changes(old: Model, new: Model) -> Iterator[str]:
    before, after = (_regions(model) for model in (old, new))
    shared = [node_id for node_id in after if node_id in before]
    if not shared or any(before[node_id] != after[node_id] for node_id in shared):
        sizes = len(old.tree.leaves), len(new.tree.leaves)
        yield "Replaced the tree of {} leaves with a new one of {}.".format(*sizes)
        return
    for node_id in shared:
        was, now = old.tree.place[node_id], new.tree.place[node_id]
        was_leaf, is_leaf = old.tree.nodes.feature[was] == LEAF, new.tree.nodes.feature[now] == LEAF
        where = f"leaf {node_id} ({after[node_id]})"
        if was_leaf and not is_leaf:
            yield f"Expanded {where}, first by {new.features[new.tree.nodes.feature[now]].name}."
        elif is_leaf and not was_leaf:
            yield f"Pruned the splits below {where}."
        elif is_leaf:
            odds = old.tree.multiplier[was], new.tree.multiplier[now]
            rates = old.tree.rate[was], new.tree.rate[now]
            if odds[0] != odds[1]:
                yield f"Changed the odds in {where} from x{odds[0]:.3g} to x{odds[1]:.3g}."
            if new.base is None and rates[0] != rates[1]:
                yield f"Changed the rate in {where} from {' to '.join(map(percent, rates))}."


def _regions(model: Model) -> dict[int, str]:
    return {node_id: describe_leaf(model, node_id) for node_id in model.tree.place}


def _graft_changes(old: Model, new: Model) -> Iterator[str]:
    before = {graft.id: graft for graft in old.grafts}
    for graft in new.grafts:
        was = before.pop(graft.id, None)
        now = f"{graft.rule}, adding {percent(graft.rate)} fraud"
        if was is None:
            yield f"Grafted leaf {graft.id}: {now}."
        elif was != graft:
            yield f"Refined leaf {graft.id}: {now} (was {was.rule}, adding {percent(was.rate)})."
    for graft in before.values():
        yield f"Withdrew leaf {graft.id}: {graft.rule}."
