import threading

import pytest

from regraft.errors import RegraftError
from regraft.settings import Settings
from regraft.streaming.beside import beside
from regraft.streaming.cluster import Cluster
from regraft.streaming.health import Health
from tests.support.kafka import wait_for


def test_a_part_is_ready_only_while_the_session_beside_it_is():
    health, caught_up = Health("recorder"), threading.Event()
    health.beat()
    health.kafka_answered()

    def session(_, stop, own):
        while not stop.wait(0.01):
            own.beat() if caught_up.is_set() else own.waiting("catching up")

    with beside(session, Cluster(Settings()), threading.Event(), health, "joins"):
        wait_for(lambda: health.reason == "joins: catching up")
        caught_up.set()
        wait_for(lambda: health.reason is None)


def test_its_failure_stops_the_part_and_is_raised():
    def session(*_):
        raise RegraftError("for good")

    stop = threading.Event()
    task = beside(session, Cluster(Settings()), stop, Health("recorder"), "joins")
    with pytest.raises(RegraftError, match="for good"), task:
        assert stop.wait(30)
