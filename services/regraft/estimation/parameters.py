"""The tuned numbers of the repair loop, each with its reason."""

from dataclasses import dataclass

STRONG_NATS = 3.0
"""A Bayes factor of 20, the usual bar for strong evidence (Kass and Raftery, 1995)."""
DECISIVE_NATS = 9.0
"""One of 8,000, for what is looked for all day and is costly if wrong: an alarm, a first refit."""
MOST_REMEMBERED = 256
"""Of ended patterns, withdrawn repairs, holds, commands and operators: the latest of each."""
TINY = 1e-9
LEAST_PROBABILITY = 1e-5


@dataclass(frozen=True)
class PatternParameters:
    """Finding concentrated fraud."""

    prior_rate: float = 0.002
    """The chance that a transaction is fraud of a pattern that nobody has seen yet."""
    prior_rate_in_rising_leaf: float = 0.01
    """Without it, no fraud is surprising enough in a leaf that was risky already."""
    least_posterior: float = 0.03
    """A pattern less likely than this is not opened, or is closed."""
    confirming_posterior: float = 0.95
    """It must also have predicted later labels better than the model, by STRONG_NATS."""
    firm: int = 8
    """A young rule is often too wide until it has this many frauds. Nobody is asked about it."""
    least_lift: float = 3.0
    """A pattern's rate is at least this many times that of all traffic."""
    most_open: int = 8
    particles: int = 128
    """Each is a rule with a rate and a start."""
    plan_particles: int = 48
    """Those that a sampling plan carries."""
    labels_between_moves: int = 60
    usual_age: int = 150
    """The audit labels for which a pattern has usually gone unseen before its first fraud."""
    half_life: int = 100
    """In bought labels. A confirmed pattern's is as long as `memory`."""
    memory: int = 1200
    """The latest bought labels, and the latest reviews, that patterns are fitted to."""
    worth_a_version: float = 0.1
    """The share of a pattern's fraud that a better rule must add."""
    most_noise: float = 0.08
    """Scattered fraud in safe traffic, up to this rate, is taken for wrong answers."""


@dataclass(frozen=True)
class BudgetParameters:
    """Sharing out the label budget."""

    savings: int = 120
    """The labels saved up for following a pattern. With that many, the audit gets all income."""
    least_audit: float = 0.6
    follow_up_pace: float = 2.5
    """A pattern may spend this many times faster than the budget comes in, once the fraud that it
    expects is as large a share of traffic as `PatternParameters.prior_rate`."""
    round: int = 16
    """The most labels that one plan buys in one place, so that each round learns from the last."""
    watch_share: float = 0.25
    """For rules that no review keeps in sight, and as much again for suspicious leaves."""


@dataclass(frozen=True)
class GateParameters:
    """Judging a candidate on labels that it has not seen."""

    error_rate: float = 0.025
    horizon: int = 500
    """A candidate that is no better passes with at most `error_rate`, plus as much again for each
    `horizon` labels. A trial that has no verdict after one horizon lapses."""
    most_nats: float = STRONG_NATS
    """No one label says more than this."""
    few: int = 30
    """So few flags, or labels, are too noisy to show that a rate has changed."""
    level_labels: int = 200
    """The latest, to which a factor on all the odds is fitted."""
    sharp_change: float = 2.0
    """A step is large if it multiplies or divides the share flagged by the root of this, and needs
    approval once steps have divided it by this."""


@dataclass(frozen=True)
class RefitParameters:
    """Learning ordinary drift."""

    period_share: float = 0.001
    """A refit is due after as many bought labels as this share of the training rows."""
    shortest_period: int = 10
    """A routine refit is also tried on this many, and goes live unless they show it to be worse."""
    weight: float = 3.0
    """Of a fresh label, whatever its chance. A row of the history weighs 1."""
    half_life: float = 16.0
    """Of that weight, in periods."""
    memory: int = 12_000
    """The latest bought labels, and the latest reviews, that are kept."""


PATTERNS, BUDGET, GATE, REFITS = (
    PatternParameters(),
    BudgetParameters(),
    GateParameters(),
    RefitParameters(),
)
