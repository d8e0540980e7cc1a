"""Puts what became of chargebacks into words. Nothing reads them back."""

from collections.abc import Iterator

from regraft.durations import utc
from regraft.messages import ChargebackReport, Concentration, ImportReceipt


def of_concentration(found: Concentration) -> str:
    place = f"where {found.rule}"
    if found.entity:
        place = f"at one {found.entity}, that of transaction {found.example_id}"
    share = f"{found.traffic_share:.1%}" if found.traffic_share >= 0.001 else "under 0.1%"
    return (
        f"{found.chargebacks:,} of {found.searched:,} chargebacks are {place}. "
        f"That is {share} of the traffic."
    )


def of_receipt(receipt: ImportReceipt) -> Iterator[str]:
    yield f"{receipt.matched:,} matched a logged decision."
    if receipt.reversed:
        yield f"{receipt.reversed:,} are reversals, and no longer count as fraud."
    if receipt.repeated:
        yield f"{receipt.repeated:,} repeat what was known, and count once."
    first_ms = receipt.log_starts_ms
    log = "The log is empty" if first_ms is None else f"The log starts at {utc(first_ms)}"
    if receipt.before_log:
        yield f"{receipt.before_log:,} are dated too early to be in the log. {log}."
    if receipt.not_found:
        yield (
            f"{receipt.not_found:,} have an id that is not in the log, such as "
            f"{', '.join(map(repr, receipt.not_found_ids))}. {log}, so the transaction is older, "
            "its id is written another way, or it is not logged yet. They are kept for a week, "
            "and joined if it comes."
        )
    for found in receipt.concentrations:
        yield of_concentration(found)
        yield "  Labels are asked for there, and a rule follows if the fraud is still going on."
    if receipt.matched and not receipt.concentrations:
        yield "No concentration was found."


def of_feed(report: ChargebackReport) -> str:
    parts = [f"{report.joined:,} joined"]
    if report.latest_ms is not None:
        parts.append(f"the latest dated {utc(report.latest_ms)}")
    if report.waiting:
        parts.append(f"{report.waiting:,} not in the log yet")
    if report.given_up:
        parts.append(f"{report.given_up:,} never found")
    unused = "; nothing matures until chargebacks.complete_since is set"
    return ", ".join(parts) + ("" if report.declared_complete else unused)
