"""Where things go in the loss chart and the map of the tree, in percent from the top left."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from regraft.console.views.versions import Node, Version
from regraft.durations import DAY, HOUR, MINUTE, SECOND
from regraft.messages import WindowReport

T = TypeVar("T")
MAX_INTERVAL_HEIGHT = 3
"""A wide interval is cut off at this many times the highest loss, which it would flatten."""
_TICK_STEPS = [
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 30)),
    *(count * HOUR for count in (1, 3, 6, 12)),
]


@dataclass(frozen=True)
class Placed(Generic[T]):
    item: T
    x: float = 0.0
    y: float = 0.0
    width: float = 0.0


@dataclass(frozen=True)
class LossChart:
    loss: str
    expected: str
    interval: str
    """These three are SVG paths, with a break wherever windows are missing."""
    cut_off: bool
    """Whether the interval goes on above the chart."""
    levels: list[Placed[float]]
    times: list[Placed[int]]
    windows: list[Placed[WindowReport]]
    changes: list[Placed[Version]]


def loss_chart(windows: Sequence[WindowReport], changes: Sequence[Version]) -> LossChart:
    start_ms, end_ms = windows[0].start_ms, windows[-1].end_ms
    levels = _levels(windows)

    def x(time_ms: float) -> float:
        return round(100 * (time_ms - start_ms) / (end_ms - start_ms), 2)

    def y(loss: float) -> float:
        share = (loss - levels[0]) / (levels[-1] - levels[0])
        return round(100 - 100 * min(1, max(0, share)), 2)

    def line(run: Sequence[WindowReport], values: Iterable[float]) -> list[str]:
        xs = [x((window.start_ms + window.end_ms) / 2) for window in run]
        ys = list(map(y, values))
        edges = [(x(run[0].start_ms), ys[0]), *zip(xs, ys, strict=True)]
        return [f"{left},{top}" for left, top in [*edges, (x(run[-1].end_ms), ys[-1])]]

    def path(lines: Iterable[list[str]]) -> str:
        return "".join("M" + "L".join(points) for points in lines)

    runs = _unbroken_runs(windows)
    return LossChart(
        loss=path(line(run, (w.loss.value for w in run)) for run in runs),
        expected=path(line(run, (w.expected_loss for w in run)) for run in runs),
        interval=path(
            line(run, (w.loss.high for w in run)) + line(run, (w.loss.low for w in run))[::-1]
            for run in runs
        ),
        cut_off=any(w.loss.high > levels[-1] for w in windows),
        levels=[Placed(level, y=y(level)) for level in levels],
        times=[Placed(time_ms, x(time_ms)) for time_ms in _ticks(start_ms, end_ms)],
        windows=[
            Placed(w, x(w.start_ms), y(w.loss.value), round(x(w.end_ms) - x(w.start_ms), 2))
            for w in windows
        ],
        changes=[Placed(each, x(each.time_ms)) for each in changes if each.time_ms <= end_ms],
    )


def _unbroken_runs(windows: Sequence[WindowReport]) -> list[list[WindowReport]]:
    runs: list[list[WindowReport]] = []
    for window in windows:
        if not runs or window.start_ms > runs[-1][-1].end_ms:
            runs.append([])
        runs[-1].append(window)
    return runs


def _ticks(start_ms: int, end_ms: int) -> range:
    """Up to eight round times."""
    rough = (end_ms - start_ms) / 8
    step = next((step for step in _TICK_STEPS if step >= rough), math.ceil(rough / DAY) * DAY)
    return range(math.ceil(start_ms / step) * step, end_ms - step // 4, step)


def _levels(windows: Sequence[WindowReport]) -> list[float]:
    """Round numbers that cover the losses and zero. A benefit matrix can make losses negative."""
    losses = [x for w in windows for x in (w.loss.value, w.expected_loss) if math.isfinite(x)]
    lowest, highest = min([0.0, *losses]), max([0.0, *losses])
    top = max(highest, min(max(w.loss.high for w in windows), MAX_INTERVAL_HEIGHT * highest))
    rough = ((top - lowest) or 1) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [n * step for n in range(math.floor(lowest / step), math.floor(top / step) + 2)]


@dataclass(frozen=True)
class TreeMap:
    places: dict[int, Placed[Node]]
    """By id, the root first."""
    lit: dict[int, str]
    """`suspicious` or `changed`, for each such node and for all nodes above it."""
    depth: int


def tree_map(nodes: Sequence[Node]) -> TreeMap:
    by_id = {node.id: node for node in nodes}
    depths, leaves, stack = {nodes[0].id: 0}, [], [nodes[0]]
    while stack:
        node = stack.pop()
        depths |= dict.fromkeys(node.children, depths[node.id] + 1)
        stack += [by_id[child] for child in reversed(node.children)]
        if not node.children:
            leaves.append(node.id)
    xs = {leaf: 100 * (place + 0.5) / len(leaves) for place, leaf in enumerate(leaves)}
    lit: dict[int, str] = {}
    for node in reversed(nodes):
        if node.children:
            xs[node.id] = sum(xs[child] for child in node.children) / 2
        below = {lit.get(child) for child in node.children}
        if node.suspicion or "suspicious" in below:
            lit[node.id] = "suspicious"
        elif node.changed or "changed" in below:
            lit[node.id] = "changed"
    # Stretch each side so that the root is in the middle, where the grafts' last branch ends.
    root_x = xs[nodes[0].id]
    depth = max(depths.values())
    places = {
        node.id: Placed(
            node,
            round(float(np.interp(xs[node.id], (0, root_x, 100), (0, 50, 100))), 2),
            round(100 * depths[node.id] / (depth or 1), 2),
            width=round(1 + 9 * math.sqrt(node.traffic_share), 1),
        )
        for node in nodes
    }
    return TreeMap(places, lit, depth)
