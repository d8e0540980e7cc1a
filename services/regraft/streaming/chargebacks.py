"""Sends chargebacks as one import, and waits to hear what became of them."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

from regraft.durations import MINUTE, wall_ms
from regraft.messages import Chargeback, ChargebackReport, ImportReceipt
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import Reader
from regraft.streaming.sender import Sender

SILENT_AFTER_MS = 3 * MINUTE
"""A running recorder reports every minute."""


def submit_chargebacks(
    cluster: Cluster, chargebacks: Sequence[Chargeback], timeout_s: float
) -> ImportReceipt | None:
    """Kafka has them when this returns. None if no recorder has joined them yet."""
    name = uuid.uuid4().hex
    with Reader(cluster, [ChargebackReport], last=2) as reports:
        reported_ms = max((each.message.reported_at_ms for each in reports.to_end()), default=0)
        Sender(cluster).send(
            *(replace(each, import_id=name, import_size=len(chargebacks)) for each in chargebacks)
        )
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline and wall_ms() - reported_ms < SILENT_AFTER_MS:
            for record in reports.poll(0.05):
                reported_ms = record.message.reported_at_ms
                receipts: list[ImportReceipt] = record.message.receipts
                for receipt in receipts:
                    if receipt.import_id == name:
                        return receipt
    return None
