"""The chargebacks' core on Kafka. It runs in the recorder, as that is where the log is."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from regraft.chargebacks.core import Chargebacks
from regraft.decision_log import Extent, StoredLog
from regraft.decision_log.log import Query
from regraft.errors import RegraftError, Unavailable
from regraft.messages import (
    Chargeback,
    ChargebackReport,
    Label,
    MaturedRows,
    ModelVersion,
    WindowChargebacks,
    WindowReport,
)
from regraft.streaming.stateful import StatefulPart


class _AwaitedLog(StoredLog):
    """While it cannot be read, chargebacks wait on their topic and the log is still written."""

    def extent(self) -> Extent:
        with _as_passing():
            return super().extent()

    def query(
        self, query: Query, start_ms: int | None = None, end_ms: int | None = None
    ) -> pl.DataFrame:
        with _as_passing():
            return super().query(query, start_ms, end_ms)


@contextmanager
def _as_passing() -> Iterator[None]:
    try:
        yield
    except RegraftError as error:
        raise Unavailable(str(error)) from error


CHARGEBACKS = StatefulPart(
    "chargebacks",
    lambda settings: Chargebacks(settings, _AwaitedLog(settings)),
    reads=(ModelVersion, Chargeback, Label, WindowReport),
    writes=(Label, MaturedRows, WindowChargebacks, ChargebackReport),
)
