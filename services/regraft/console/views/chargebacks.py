"""The feed of chargebacks, as the overview shows it."""

from regraft.chargebacks.wording import of_concentration, of_feed
from regraft.console.masking import Mask
from regraft.console.views import View
from regraft.messages import ChargebackReport, Span, WindowChargebacks


class Feed(View):
    """What has become of chargebacks."""

    summary: str
    """The counts, in words."""
    joined: int
    """Those whose decisions are in the log, less those reversed."""
    waiting: int
    """Those whose decisions have not been found yet."""
    gaps: list[Span]
    """The dates for which far too few came."""
    matured: WindowChargebacks | None
    """The latest window whose loss is a fact."""
    concentrations: list[str]
    """Those found in the last week, in words, the latest first."""


def feed_view(report: ChargebackReport, mask: Mask) -> Feed:
    found = map(mask.concentration, reversed(report.concentrations))
    return Feed(
        summary=of_feed(report),
        joined=report.joined,
        waiting=report.waiting,
        gaps=report.gaps,
        matured=report.matured,
        concentrations=list(map(of_concentration, found)),
    )
