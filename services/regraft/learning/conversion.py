"""Treelite's form of an ensemble, as the model's flat arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from regraft.arrays import Codes, Floats
from regraft.errors import RegraftError
from regraft.learning.inputs import for_double_inputs
from regraft.model.base import Ensemble
from regraft.model.nodes import LEAF, Nodes

Fields = Callable[[str], Any]

CATEGORY_SPLIT = 2
LESS_THAN = 2
"""Treelite's codes for a type of node and for a comparison."""
MAX_CATEGORY_CODE = 100_000


def from_treelite(source: Any, *, single_precision: bool) -> Ensemble:
    """`single_precision` says that the model's own library rounds its inputs to float32."""
    header = source.get_header_accessor().get_field
    link, outputs = header("postprocessor"), header("num_class").tolist()
    averaged = bool(header("average_tree_output")[0])
    votes = averaged and outputs == [2] and header("leaf_vector_shape").tolist() == [1, 2]
    binary = link == "sigmoid" and outputs == [1]
    if not (binary or votes) or not source.num_tree:
        raise RegraftError(
            "the model does not give the probability of one of two classes. "
            "Train it with a binary, logistic objective."
        )
    slope = float(header("sigmoid_alpha")[0]) if binary else 1.0
    scale = slope / source.num_tree if averaged else slope
    trees = [(nodes, values * scale) for nodes, values in _trees(source)]
    bias = slope * float(header("base_scores")[-1])
    base = Ensemble.of("imported", trees, bias, "logistic" if binary else "identity")
    return replace(base, nodes=for_double_inputs(base.nodes)) if single_precision else base


def _trees(source: Any) -> list[tuple[Nodes, Floats]]:
    return [_tree(source.get_tree_accessor(tree).get_field) for tree in range(source.num_tree)]


def _tree(field: Fields) -> tuple[Nodes, Floats]:
    sides, threshold = (field("cleft"), field("cright")), field("threshold")
    on_category = field("node_type") == CATEGORY_SPLIT
    # The model lists the categories that go left, so a list of those that go right swaps sides.
    swapped = on_category & (field("category_list_right_child") == 1)
    left, right = np.where(swapped, sides[::-1], sides)
    just_below = np.nextafter(threshold, np.array(-np.inf, threshold.dtype))
    order = _parents_first(left, right)
    place = np.full(len(left) + 1, LEAF)
    place[order] = np.arange(len(order))
    nodes = Nodes.of_numbers(
        np.where(left == LEAF, LEAF, field("split_index"))[order],
        np.where(on_category, 0, np.where(field("cmp") == LESS_THAN, just_below, threshold))[order],
        place[left[order]],
        place[right[order]],
        ((field("default_left") == 1) != swapped)[order],
    )
    if on_category.any():
        codes, starts, ends = (field(f"category_list{end}") for end in ("", "_begin", "_end"))
        if codes.max(initial=0) > MAX_CATEGORY_CODE:
            raise RegraftError(f"the model has a category code above {MAX_CATEGORY_CODE:,}.")
        listed = {int(place[n]): codes[starts[n] : ends[n]] for n in order[on_category[order]]}
        runs = {n: np.bincount(own, minlength=1) > 0 for n, own in listed.items()}
        nodes = nodes.with_categories(runs)
    values, vectors = field("leaf_value"), field("leaf_vector")
    if len(vectors):
        values = vectors[field("leaf_vector_end").astype(int) - 1]
    return nodes, np.where(left == LEAF, values, 0).astype(float)[order]


def _parents_first(left: Codes, right: Codes) -> Codes:
    """The nodes that can be reached, level by level."""
    order, children = [0], list(zip(left.tolist(), right.tolist(), strict=True))
    for node in order:
        if len(order) > len(children):
            raise RegraftError("a tree in the model has a loop.")
        if children[node][0] != LEAF:
            order += children[node]
    return np.array(order, np.int32)
