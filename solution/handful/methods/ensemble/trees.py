"""Decision trees as plain arrays, so that a saved forest needs no pickle and no library."""

from typing import Any

import numpy as np

from handful.core.arrays import Floats, Tensors

MAX_DEPTH = 6

# (feature, threshold, left, right, value). A leaf is its own child on both sides.
_Node = tuple[int, float, int, int, float]


def from_forest(forest: Any) -> Tensors:
    """A scikit-learn forest, whose trees then add up to its probability of class 1."""
    nodes: list[_Node] = []
    roots = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        first = len(nodes)
        roots.append(first)
        for node in range(tree.node_count):
            left, right = tree.children_left[node], tree.children_right[node]
            if left < 0:
                share = tree.value[node, 0, 1] / tree.value[node, 0].sum()
                nodes.append((0, 0, first + node, first + node, share / len(forest.estimators_)))
            else:
                split = tree.feature[node], tree.threshold[node]
                nodes.append((*split, first + left, first + right, 0))
    return _pack(nodes, roots)


def from_booster(booster: Any) -> Tensors:
    """A LightGBM booster, whose trees then add up to its raw score."""
    nodes: list[_Node] = []

    def add(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            nodes.append((0, 0, len(nodes), len(nodes), node["leaf_value"]))
        else:
            children = add(node["left_child"]), add(node["right_child"])
            nodes.append((node["split_feature"], node["threshold"], *children, 0))
        return len(nodes) - 1

    roots = [add(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
    return _pack(nodes, roots)


def sum_of_trees(trees: Tensors, rows: Floats, xp: Any = np) -> Floats:
    """Walks every row down every tree at once."""
    flat, starts = rows.reshape(-1), xp.arange(rows.shape[0])[:, None] * rows.shape[1]
    nodes = trees["roots"]
    for _ in range(MAX_DEPTH):
        goes_right = flat[starts + trees["feature"][nodes]] > trees["threshold"][nodes]
        nodes = trees["children"][2 * nodes + goes_right]
    total: Floats = trees["value"][nodes].sum(axis=1)
    return total


def _pack(nodes: list[_Node], roots: list[int]) -> Tensors:
    table = np.array(nodes, dtype=np.float64)
    return {
        "roots": np.array(roots, dtype=np.int64),
        "feature": table[:, 0].astype(np.int64),
        "threshold": table[:, 1].copy(),
        "children": table[:, 2:4].astype(np.int64).ravel(),
        "value": table[:, 4].copy(),
    }
