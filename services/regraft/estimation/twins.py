"""Tells one stolen card's frauds by their features, where no field names the card.

A card's payments agree exactly on values that are otherwise rare: its account's age, its device.
Features also agree by chance, and together, so the genuine labels show how much agreement is usual.
"""

import numpy as np

from regraft.arrays import Bools, Floats, Ints, compiled

COMPARED = 500, 500
"""The latest bought labels and reviews in which a fraud's twins are looked for."""
MARGIN = 7.0
"""A twin agrees on values about 1,000 times rarer than any genuine transaction does."""
MOST_TWINS = 8
"""More frauds alike than this are a pattern, such as a script's, whatever the cards."""


@compiled
def are_repeats(by_feature: Floats, labels: Floats, frauds: Ints) -> Bools:
    """Whether each of these rows has a few twins among the frauds before it."""
    repeats, agreement = np.zeros(len(frauds), np.bool_), np.empty(len(labels))
    for index, fraud in enumerate(frauds):
        agreement[:] = 0
        for place in range(len(by_feature)):
            own, others = by_feature[place, fraud], -1
            for row in range(len(labels)):
                others += int(by_feature[place, row] == own)
            if others > 0:
                rarity = np.log(len(labels) / others)
                for row in range(len(labels)):
                    agreement[row] += rarity * (by_feature[place, row] == own)
        usual, twins = 0.0, 0
        for row in range(len(labels)):
            usual = max(usual, agreement[row] * (1 - labels[row]))
        for row in range(fraud):
            twins += int(agreement[row] > usual + MARGIN)
        repeats[index] = 0 < twins <= MOST_TWINS
    return repeats
