import os
import signal
import threading

import pytest

from regraft import parts
from regraft.errors import RegraftError
from regraft.streaming.health import Health, health_endpoint
from tests.support.kafka import fresh_settings


def test_a_child_that_crashes_is_started_again_and_one_that_refuses_stops_all(monkeypatch):
    monkeypatch.setattr(parts, "RESTART_AFTER_S", 0)
    with health_endpoint(Health("monitor"), "127.0.0.1", 0) as taken:
        settings = fresh_settings(f"127.0.0.1:{taken}", health={"monitor": taken})
        with parts.started(settings, "monitor") as children:
            first = children.processes["monitor"]
            first.kill()
            with pytest.raises(RegraftError, match="the monitor could not run"):
                children.supervise(threading.Event())
            assert children.processes["monitor"] is not first


def test_ctrl_c_does_not_break_off_a_child_that_is_starting(capfd):
    with health_endpoint(Health("monitor"), "127.0.0.1", 0) as taken:
        settings = fresh_settings(f"127.0.0.1:{taken}", health={"monitor": taken})
        with parts.started(settings, "monitor") as children:
            child = children.processes["monitor"]
            os.kill(child.pid, signal.SIGINT)
            child.join(60)
    assert child.exitcode == parts.REFUSED
    assert "Traceback" not in capfd.readouterr().err


def test_a_scorer_refuses_to_hash_cards_without_a_secret():
    settings = fresh_settings("unused", input={"card": "pan"})
    with pytest.raises(RegraftError, match="REGRAFT_SECRET"):
        parts.run_part(settings, "scorer", threading.Event())
