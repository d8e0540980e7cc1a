"""Deployments of their own on the tests' Kafka, and parts that run in them."""

import json
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from pydantic import SecretStr

from regraft import metrics
from regraft.operations.status import read_status
from regraft.parts import PARTS, service_of
from regraft.settings import Duration, Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.health import Health
from regraft.streaming.topics import create_input_topic, ensure_topics

_LOGS = tempfile.TemporaryDirectory(prefix="regraft-logs-")


def fresh_settings(brokers, **sections):
    """Settings that share no topic, group or port with any others."""
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    own = {
        "kafka": {"brokers": brokers, "prefix": prefix},
        "input": {"topic": f"{prefix}.transactions"},
        "health": dict.fromkeys(PARTS, 0),
        "console": {"port": 0},
        "decision_log": {"location": f"{_LOGS.name}/{prefix}"},
    }
    merged = {name: values | sections.get(name, {}) for name, values in own.items()}
    return Settings.model_validate(sections | merged)


@contextmanager
def deployment(settings, partitions=4):
    """A cluster with all its topics, which are deleted on leaving."""
    cluster = Cluster(settings)
    create_input_topic(cluster, partitions)
    ensure_topics(cluster)
    try:
        yield cluster
    finally:
        own = [name for name in cluster.metadata().topics if name.startswith(cluster.name(""))]
        if own and not cluster.embedded:
            wait(cluster.admin().delete_topics(own, request_timeout=10).values())


def wait_for(condition, timeout_s=60, pause_s=0.1):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout_s} s"
        time.sleep(pause_s)
    return value


@contextmanager
def running(settings, *parts):
    """Runs parts in threads, and gives each one's Health. Their errors are raised on leaving."""
    stop = threading.Event()
    healths = [Health(part) for part in parts]
    with ThreadPoolExecutor(len(parts)) as pool:
        ends = [pool.submit(service_of(each.part), settings, stop, each) for each in healths]
        try:
            yield dict(zip(parts, healths, strict=True))
        finally:
            stop.set()
            for end in ends:
                end.result()


def ready(healths):
    wait_for(lambda: all(health.reason is None for health in healths.values()))


def metric(name, /, **labels):
    return metrics.REGISTRY.get_sample_value(f"regraft_{name}", labels) or 0


def concerns(cluster):
    """What `regraft status` finds: by name, the details."""
    found = read_status(cluster).findings
    return {c.name: " ".join(each.detail for each in found if each.name == c.name) for c in found}


def delete_topics(cluster, *names):
    for done in cluster.admin().delete_topics(list(names)).values():
        done.result()
    wait_for(lambda: not cluster.metadata().topics.keys() & names)


def write_settings(settings, path):
    """As a regraft.toml, with the settings that were given and no others."""
    path.write_text("".join(_toml_lines(settings, "")))
    return path


def _toml_lines(value, name):
    if hasattr(value, "model_fields_set"):
        durations = {n for n, hint in type(value).__annotations__.items() if hint is Duration}
        value = {field: getattr(value, field) for field in value.model_fields_set}
        value |= {field: f"{value[field]}ms" for field in durations & value.keys()}
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _toml_lines(inner, f"{name}.{json.dumps(key)}")
    elif value is not None:
        yield f"{name[1:]} = {json.dumps(value, default=_plain)}\n"


def _plain(value):
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if hasattr(value, "longest_ms"):
        return f"{value.shortest_ms}ms..{value.longest_ms}ms"
    if hasattr(value, "per_day"):
        return f"{value.per_day}/day" if value.per_day else value.share
    return sorted(value) if isinstance(value, frozenset) else str(value)
