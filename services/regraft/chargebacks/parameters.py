"""The tuned numbers of the work on chargebacks, each with its reason."""

from dataclasses import dataclass

from regraft.durations import DAY, MINUTE, SECOND, WEEK


@dataclass(frozen=True)
class JoinParameters:
    """Finding each chargeback's decision."""

    every_ms: int = 2 * SECOND
    """Each look-up scans the log, so chargebacks that trickle in are gathered for this long."""
    longest_pause_ms: int = 10 * MINUTE
    """Between look-ups for those that were not found."""
    patience_ms: int = WEEK
    """How long one waits for its decision to be logged, while the log is up to date."""
    most_waiting: int = 200_000
    largest_import: int = 100_000
    """An import is held in the state until all of it has come."""
    import_patience_ms: int = 2 * MINUTE
    """An import that gets no further for this long was cut short, and is taken as it is."""
    receipts: int = 20
    """The latest, which a report carries."""


@dataclass(frozen=True)
class FeedParameters:
    """Noticing that chargebacks have stopped or thinned."""

    thin: float = 0.25
    """The share of the usual number that the test looks for. Fraud itself can fall by half."""
    threshold: float = 7.0
    """In nats. A day with none gives at most 1.39, so no run of bank holidays reaches this."""
    settling_ms: int = 15 * MINUTE
    """A delivery may come in parts, and its first part must not pass for all of it."""
    periods_to_learn: int = 7
    """A whole week, before the usual number is taken from trusted periods alone."""


@dataclass(frozen=True)
class SampleParameters:
    """The matured rows that refits learn from."""

    rows_a_fraud: int = 8
    fewest_rows: int = 500
    most_rows: int = 10_000
    """These three size one period's sample. Genuine rows beyond a few for each fraud add little."""
    rows_read: int = 2_000_000
    """The most decisions that are read from the log at once, without their features."""
    rows_kept: int = 100_000
    cells_kept: int = 12_000_000
    """These two bound the updater's sample, which is part of each of its snapshots."""
    oldest_ms: int = 365 * DAY
    periods_a_refit: int = 7
    """Each refit then adds every day of the week."""


@dataclass(frozen=True)
class SearchParameters:
    """Searching chargebacks for concentrations."""

    error_rate: float = 0.001
    tolerance: float = 3.0
    """A place may have this many times its expected share, as no model is exact."""
    least_share: float = 0.05
    """Of the chargebacks searched. Anything smaller is left to profiles and refits."""
    fewest: int = 5
    """Fewer chargebacks are not worth a scan of the log."""
    loosest_condition: float = 0.75
    """One that keeps more of a region only trims its outliers, and makes it harder to read."""
    most_found: int = 3
    traffic_rows: int = 20_000
    gathered: int = 250
    """Chargebacks that come one by one are searched when there are this many, or after a week."""


JOIN, FEED, SAMPLE, SEARCH = (
    JoinParameters(),
    FeedParameters(),
    SampleParameters(),
    SearchParameters(),
)
