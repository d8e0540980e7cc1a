"""What each running part says about itself."""

from dataclasses import dataclass

from regraft.messages.limits import Serial, WallTime


@dataclass(frozen=True)
class Incident:
    """Trouble that only the process which met it can know of."""

    concern: str
    """The name of the concern that it raises."""
    subject: str
    """The part, topic or feature that it is about, if any."""
    detail: str
    """What happened, in words that quote nothing from a transaction."""
    until_ms: WallTime
    """The wall time until which it is shown, even if the process has ended."""


@dataclass(frozen=True)
class Heartbeat:
    """Written every few seconds by each process, always in single-object encoding."""

    part: str
    """`scorer`, `monitor`, `updater`, `console` or `recorder`."""
    process: str
    """Random, and new at each start."""
    sent_at_ms: WallTime
    """When it was written."""
    running: bool
    """False in the last one that a process writes as it ends."""
    unready_because: str | None
    """Why it is not working, or why it ended. Null while it works."""
    model_version: Serial | None
    """The version that a scorer decides with."""
    incidents: list[Incident]
    """Those that are still to be shown."""
