"""Boxes around one surprising fraud, drawn from their posterior given the labels.

A box has up to SLOTS conditions, each a range of one feature's bins that holds the seed. With the
other conditions fixed, one histogram of the labels' log-likelihood ratios scores every range of
every feature, so each move draws a condition from its exact conditional distribution.
"""

import numpy as np

from regraft.arrays import Bools, Bytes, Floats, Ints, compiled
from regraft.estimation.grid import NO_BIN, TOP
from regraft.estimation.parameters import TINY

SLOTS = 3
OFF = -1
"""The feature of a slot that holds no condition."""
RATES = np.linspace(np.sqrt(0.05), np.sqrt(0.97), 11) ** 2
"""The rates of fraud that a box may have. Labels tell each from the next about equally well."""

UPWARD, DOWNWARD, BETWEEN, SHARE_BELOW = range(4)
"""A prior is (4, features, bins): the weight of each bin as the lower edge of a range that is open
above, as the upper edge of one that is open below, and as either edge of a closed range; and the
share of traffic up to that bin."""

CONDITION_SHARE = 0.12
"""The prior on the share of traffic that meets one condition is lognormal around this."""
BOX_SHARE = CONDITION_SHARE**2
"""Likewise for a whole box. It is also the half-width of a narrow closed range."""
HALF_WIDTH, UNUSUAL = 0.08, 0.15
"""The mean share of traffic between the seed and an edge of a closed range; and the prior weight of
a narrow range, or of a test for a category or a gap."""
SHAPES = 3


def prior_around(seed: Bytes, traffic: Bytes, matched: Bools) -> Floats:
    prior = np.zeros((SHAPES + 1, len(seed), TOP + 1))
    bins = np.arange(TOP + 1)
    for place, own in enumerate(seed.tolist()):
        counts = np.bincount(traffic[place], minlength=TOP + 1)[: TOP + 1].astype(float)
        counts[own] += 1
        mass = counts / (traffic.shape[1] + 1)
        below = prior[SHARE_BELOW, place] = np.cumsum(mass)
        if matched[place]:
            fit = _bell(max(mass[1], BOX_SHARE) / CONDITION_SHARE, spread=2)
            prior[UPWARD, place, 1] = UNUSUAL * fit * (mass[1] < 1 - UNUSUAL)
            continue
        above = below[-1] - below + mass
        sides = (UPWARD, above, bins <= own), (DOWNWARD, below, bins >= own)
        for side, share, holds_seed in sides:
            share = np.maximum(share, TINY)
            density = _bell(share / CONDITION_SHARE) * mass / share / SHAPES
            prior[side, place] = density * holds_seed * (share < below[-1] - TINY)
        distance = np.abs(below - mass / 2 - (below[own] - mass[own] / 2))
        closed = (below > mass + TINY) & (above > mass + TINY)
        for weight, width in ((1 - UNUSUAL, HALF_WIDTH), (UNUSUAL, BOX_SHARE)):
            nearness = np.exp(-distance / width) * np.minimum(mass / width, 1)
            prior[BETWEEN, place] += weight * nearness
        prior[BETWEEN, place] *= closed * np.sqrt(2 * HALF_WIDTH / SHAPES)
    return prior


def _bell(ratio: Floats | float, spread: float = 1) -> Floats:
    deviations = np.log(ratio) / spread
    return np.asarray(np.exp(-(deviations**2) / 2) / (np.sqrt(2 * np.pi) * spread))


@compiled
def membership(boxes: Ints, by_feature: Bytes) -> Bools:
    """(boxes, rows). A box is (SLOTS, 3): a feature, its lowest bin and its highest."""
    inside = np.empty((len(boxes), by_feature.shape[1]), np.bool_)
    for index in range(len(boxes)):
        _mark(inside[index], boxes[index], by_feature, OFF)
    return inside


@compiled
def total_by_row(inside: Bools, by_box: Floats) -> Floats:
    totals = np.zeros(inside.shape[1])
    for index, own in enumerate(inside):
        for row in range(len(totals)):
            totals[row] += by_box[index] * own[row]
    return totals


@compiled
def total_by_box(inside: Bools, by_row: Floats) -> Floats:
    totals = np.zeros(len(inside))
    for index, own in enumerate(inside):
        for row in range(len(by_row)):
            if own[row]:
                totals[index] += by_row[row]
    return totals


@compiled
def _mark(inside: Bools, box: Ints, by_feature: Bytes, skipped: int) -> None:
    inside[:] = True
    for slot in range(SLOTS):
        if slot != skipped and box[slot, 0] != OFF:
            bins = by_feature[box[slot, 0]]
            low, high = np.uint8(box[slot, 1]), np.uint8(box[slot, 2])
            for row in range(len(bins)):
                inside[row] &= (bins[row] >= low) & (bins[row] <= high)


@compiled
def move(
    boxes: Ints,
    rates: Ints,
    starts: Ints,
    by_feature: Bytes,
    log_ratios: Floats,
    start_prior: Floats,
    seed: Bytes,
    prior: Floats,
    sweeps: int,
    random: np.random.Generator,
) -> None:
    """Redraws each box in place, with its place in RATES and the first row that it applies to.

    `by_feature` is (features, rows) in time order and `log_ratios` is (RATES, rows).
    `start_prior` is the log prior of starting at each of the rows that may be the first.
    """
    bins = np.ascontiguousarray(by_feature.T)
    inside = np.empty(len(bins), np.bool_)
    histogram = np.empty((len(seed), NO_BIN + 1))
    nothing = _range_weights(np.zeros((len(seed), NO_BIN + 1)), seed, prior)
    log_off = np.log(np.exp(nothing).sum())
    for index in range(len(boxes)):
        box = boxes[index]
        first_slot = int(random.random() * SLOTS)
        for sweep in range(sweeps * SLOTS):
            slot = (first_slot + sweep) % SLOTS
            _mark(inside, box, by_feature, slot)
            histogram[:], total = 0, 0.0
            for row in range(np.uint64(starts[index]), np.uint64(len(bins))):
                if inside[row]:
                    ratio = log_ratios[rates[index], row]
                    total += ratio
                    for place in range(len(seed)):
                        histogram[place, bins[row, place]] += ratio
            _redraw(box, slot, histogram, total + log_off, seed, prior, random)
            if sweep % SLOTS == SLOTS - 1:
                _mark(inside, box, by_feature, OFF)
                rates[index] = _draw_rate(inside, starts[index], log_ratios, random)
                starts[index] = _draw_start(inside, log_ratios[rates[index]], start_prior, random)


@compiled
def _draw_rate(inside: Bools, start: int, log_ratios: Floats, random: np.random.Generator) -> int:
    fits = np.zeros(len(RATES))
    for row in range(start, len(inside)):
        if inside[row]:
            for rate in range(len(RATES)):
                fits[rate] += log_ratios[rate, row]
    return _draw_by_logs(fits, random)


@compiled
def _draw_start(
    inside: Bools, log_ratios: Floats, prior: Floats, random: np.random.Generator
) -> int:
    fits, later = prior.copy(), 0.0
    for row in range(len(prior) - 1, -1, -1):
        later += log_ratios[row] * inside[row]
        fits[row] += later
    return _draw_by_logs(fits, random)


@compiled
def _redraw(
    box: Ints,
    slot: int,
    histogram: Floats,
    log_off: float,
    seed: Bytes,
    prior: Floats,
    random: np.random.Generator,
) -> None:
    weights = _range_weights(histogram, seed, prior)
    for other in range(SLOTS):
        if other != slot and box[other, 0] != OFF:
            weights[box[other, 0]] = -np.inf
    place, shape = divmod(_draw_by_logs(np.append(weights.ravel(), log_off), random), SHAPES)
    old, old_fit = box[slot].copy(), _size_prior(box, prior)
    box[slot, 0], box[slot, 1], box[slot, 2] = OFF, 0, TOP
    if place < len(seed):
        box[slot, 0], own, edges = place, int(seed[place]), np.empty(TOP + 1)
        if shape != DOWNWARD:
            _side(edges, histogram, place, own, -1)
            box[slot, 1] = _draw(prior[shape, place, : own + 1] * edges[: own + 1], random)
        if shape != UPWARD:
            _side(edges, histogram, place, own, 1)
            box[slot, 2] = own + _draw(prior[shape, place, own:] * edges[own:], random)
    # The prior on the box's size couples the slots, so it enters as a Metropolis test.
    if random.random() * old_fit > _size_prior(box, prior):
        box[slot] = old


@compiled
def _range_weights(histogram: Floats, seed: Bytes, prior: Floats) -> Floats:
    """(features, shapes): the log of prior times likelihood, summed over the shape's ranges."""
    weights, edges = np.empty((len(seed), SHAPES)), np.empty(TOP + 1)
    for place in range(len(seed)):
        own = int(seed[place])
        all_below, scale_below = _side(edges, histogram, place, own, -1)
        up, lower = _with_priors(edges, prior, UPWARD, place, 0, own + 1)
        all_above, scale_above = _side(edges, histogram, place, own, 1)
        down, upper = _with_priors(edges, prior, DOWNWARD, place, own, TOP + 1)
        fit = histogram[place, own]
        weights[place, UPWARD] = fit + np.log(up) + scale_below + all_above
        weights[place, DOWNWARD] = fit + np.log(down) + scale_above + all_below
        weights[place, BETWEEN] = fit + np.log(lower * upper) + scale_below + scale_above
    return weights


@compiled
def _side(edges: Floats, histogram: Floats, place: int, own: int, step: int) -> tuple[float, float]:
    """Fills in the likelihood of each edge on one side of the seed, scaled to at most 1.

    Gives the log-likelihood ratio of that whole side, and the log of the scale.
    """
    edges[own] = running = scale = 0.0
    for edge in range(own + step, TOP + 1 if step > 0 else -1, step):
        edges[np.uint64(edge)] = running = running + histogram[place, np.uint64(edge)]
        scale = max(scale, running)
    first, end = (own, TOP + 1) if step > 0 else (0, own + 1)
    _exponentiate(edges, scale, first, end)
    return running, scale


@compiled
def _with_priors(
    edges: Floats, prior: Floats, shape: int, place: int, first: int, end: int
) -> tuple[float, float]:
    """The sum over those edges of prior times likelihood, for an open range and a closed one."""
    open_sum = closed_sum = 0.0
    for edge in range(np.uint64(first), np.uint64(end)):
        open_sum += prior[shape, place, edge] * edges[edge]
        closed_sum += prior[BETWEEN, place, edge] * edges[edge]
    return open_sum, closed_sum


@compiled
def _exponentiate(logs: Floats, scale: float, first: int, end: int) -> None:
    """exp(x - scale) in place, as (1 + x / n)^n, which unlike exp compiles to vector instructions.

    It is 0.1% low at a weight of 1 in 20, and 1% low at 1 in 10,000.
    """
    for at in range(np.uint64(first), np.uint64(end)):
        value = 1 + max(logs[at] - scale, -200.0) / 4096
        for _ in range(12):
            value *= value
        logs[at] = value


@compiled
def _size_prior(box: Ints, prior: Floats) -> float:
    share = 1.0
    for place, low, high in box:
        if place != OFF:
            below = prior[SHARE_BELOW, place]
            share *= below[high] - (below[low - 1] if low else 0.0)
    if share == 1:
        return 0.0
    # A region may be new, so one that the history barely holds is not the less likely for it.
    distance = np.log(max(share, BOX_SHARE / 10) / BOX_SHARE)
    return float(np.exp(-(distance**2) / 2))


@compiled
def _draw_by_logs(logs: Floats, random: np.random.Generator) -> int:
    """Overwrites `logs`."""
    scale = -np.inf
    for at in range(len(logs)):
        scale = max(scale, logs[at])
    _exponentiate(logs, scale, 0, len(logs))
    return _draw(logs, random)


@compiled
def _draw(weights: Floats, random: np.random.Generator) -> int:
    left = random.random() * weights.sum()
    for at in range(len(weights)):
        if (left := left - weights[at]) < 0:
            return at
    return int(weights.argmax())
