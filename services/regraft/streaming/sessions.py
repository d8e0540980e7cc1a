"""Keeps a part going through trouble with Kafka or the registry.

There is one way to recover from anything: drop every client, and start again from what is
committed. That is also how a part starts, so the path is always in use.
"""

import logging
import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaException

from regraft.errors import Unavailable
from regraft.streaming.cluster import Cluster, KafkaUnavailable
from regraft.streaming.formats.registry import SchemaUnavailable
from regraft.streaming.health import Health

log = logging.getLogger(__name__)

TRANSIENT = (KafkaException, KafkaUnavailable, SchemaUnavailable, Unavailable)
RETRY_AFTER_S = 1.0
REPEAT_WARNING_AFTER_S = 30


def keep_running(
    session: Callable[[], None], cluster: Cluster, stop: threading.Event, health: Health | None
) -> None:
    """Calls `session` until it returns or `stop` is set. Raises what waiting cannot mend."""
    said, said_at = "", 0.0
    while not stop.is_set():
        try:
            session()
            return
        except TRANSIENT as error:
            reason = reason_for(error, cluster)
        if reason != said or time.monotonic() - said_at > REPEAT_WARNING_AFTER_S:
            log.warning("starting again from what is committed: %s", reason)
            said, said_at = reason, time.monotonic()
        if health:
            health.failed(reason)
        stop.wait(RETRY_AFTER_S)


def reason_for(error: Exception, cluster: Cluster) -> str:
    return cluster.describe(error) if isinstance(error, KafkaException) else str(error)
