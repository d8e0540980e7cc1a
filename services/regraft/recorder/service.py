"""The recorder on Kafka."""

import threading

from regraft.decision_log.writer import LogWriter
from regraft.recorder.chargebacks import CHARGEBACKS
from regraft.recorder.recording import record
from regraft.settings import Settings
from regraft.streaming.beside import beside
from regraft.streaming.cluster import Cluster
from regraft.streaming.health import Health
from regraft.streaming.lookout import watched
from regraft.streaming.sessions import keep_running


def serve(settings: Settings, stop: threading.Event, health: Health) -> None:
    """Raises RegraftError if the log cannot be written, and its last heartbeat says why."""
    cluster = Cluster(settings)
    with watched(
        cluster, health, [cluster.topic("decision-blocks"), *CHARGEBACKS.topics(cluster)], stop
    ):
        writer = LogWriter(settings)
        with beside(CHARGEBACKS.session, cluster, stop, health, CHARGEBACKS.name):
            keep_running(lambda: record(cluster, writer, stop, health), cluster, stop, health)
