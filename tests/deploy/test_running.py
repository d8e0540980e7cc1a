"""Regraft's services, started as docker-compose.yml says, and scraped by a real Prometheus.

They run as processes, not containers. So addresses, ports and paths are changed to this machine's,
and the reporting window and the scrape interval are shortened. All else is the file's.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import polars as pl
import pytest
import yaml

from deploy.kafka.local import free_ports
from regraft.metrics import PARTS
from regraft.settings import Settings
from regraft.streaming.cluster import Cluster
from tests.support.kafka import fresh_settings, wait_for
from tests.support.kafka_payments import feed, payments
from tests.support.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"
GRAFANA_VARIABLES = {"$job": "regraft", "$__rate_interval": "1m", "$__range": "1h"}


class Stack:
    def __init__(self, services, brokers, registry_url, folder):
        self.services = {name: each for name, each in services.items() if "build" in each}
        self.folder = folder
        self.console_port, self.prometheus_port, *ports = free_ports(2 + len(PARTS))
        self.ports = dict(zip(PARTS, ports, strict=True))
        self.settings = own = fresh_settings(brokers, registry={"url": registry_url})
        self.local = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "REGRAFT_KAFKA__BROKERS": brokers,
            "REGRAFT_KAFKA__PREFIX": own.kafka.prefix,
            "REGRAFT_INPUT__TOPIC": own.input.topic,
            "REGRAFT_REGISTRY__URL": registry_url,
            "REGRAFT_HEALTH__HOST": "127.0.0.1",
            "REGRAFT_CONSOLE__HOST": "127.0.0.1",
            "REGRAFT_CONSOLE__PORT": str(self.console_port),
            "REGRAFT_CONSOLE__USERS_FILE": str(folder / "users.json"),
            "REGRAFT_MONITOR__WINDOW": "3s",
        } | {f"REGRAFT_HEALTH__{part.upper()}": str(port) for part, port in self.ports.items()}
        self.processes = {}

    def options(self, name):
        return {"env": self.services[name]["environment"] | self.local, "cwd": self.folder}

    def here(self, text):
        """With each part's usual address changed to the one it has in this test."""
        for part, port in self.ports.items():
            usual = getattr(Settings().health, part)
            for host in (part, "127.0.0.1"):
                text = text.replace(f"{host}:{usual}", f"127.0.0.1:{port}")
        return text

    @contextmanager
    def started(self, name, command, **options):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self.processes[name] = process
        try:
            yield
        finally:
            process.kill()
            process.wait()

    def assert_running(self):
        for name, process in self.processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()

    def is_healthy(self, part):
        self.assert_running()
        _, *command = self.services[part]["healthcheck"]["test"]
        done = subprocess.run(map(self.here, command), capture_output=True, **self.options(part))
        return done.returncode == 0

    def prometheus_command(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        (job,) = config["scrape_configs"]
        (lookup,) = job.pop("dns_sd_configs")
        job["static_configs"].append({"targets": [f"{lookup['names'][0]}:{lookup['port']}"]})
        config["global"] = dict.fromkeys(config["global"], "1s")
        config["rule_files"] = [str(DEPLOY / "prometheus" / each) for each in config["rule_files"]]
        (path := self.folder / "prometheus.yml").write_text(self.here(yaml.safe_dump(config)))
        return [
            program("prometheus"),
            f"--config.file={path}",
            f"--storage.tsdb.path={self.folder / 'metrics'}",
            f"--web.listen-address=127.0.0.1:{self.prometheus_port}",
        ]

    def query(self, expression):
        for name, value in GRAFANA_VARIABLES.items():
            expression = expression.replace(name, value)
        url = f"http://127.0.0.1:{self.prometheus_port}/api/v1/query"
        with urlopen(url, urlencode({"query": expression}).encode(), timeout=30) as answer:
            return [
                each for each in json.load(answer)["data"]["result"] if each["value"][1] != "NaN"
            ]

    def post(self, path, token, body):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        url = f"http://127.0.0.1:{self.console_port}/api/{path}"
        with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=30) as answer:
            return json.load(answer)


@pytest.fixture(scope="module")
def stack(compose, brokers, registry_url, tmp_path_factory):
    with ExitStack() as running:
        services = compose(REGRAFT_SECRET="only-for-this-test")
        stack = Stack(services, brokers, registry_url, tmp_path_factory.mktemp("stack"))
        running.enter_context(stack.started("prometheus", stack.prometheus_command()))
        for name, service in stack.services.items():
            running.enter_context(stack.started(name, service["command"], **stack.options(name)))
        for part in PARTS:
            wait_for(lambda part=part: stack.is_healthy(part), timeout_s=240, pause_s=1)
        yield stack


def panel_queries():
    for path in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            yield from (target["expr"] for target in panel["targets"])


def test_the_feed_gets_decided_and_prometheus_scrapes_every_part(stack):
    assert set(stack.services) == {*PARTS, "feed"}
    wait_for(lambda: stack.query("sum(regraft_transactions_total) > 0"))
    wait_for(lambda: stack.query(f'count(up{{job="regraft"}} == 1) == {len(PARTS)}'))
    wait_for(lambda: not stack.query('ALERTS{alertstate="firing"}'))


def test_every_panels_query_returns_data(stack):
    """A rush of odd payments, which an operator calls fraud, gives the monitor its suspicions."""
    odd = {"id": "odd-" + pl.col("id"), "time": datetime.now(UTC), "amount": pl.col("amount") * 3}
    feed(Cluster(stack.settings), rush := payments(3000).with_columns(**odd))
    command = ["regraft", "users", "token", "case-tool", "--role", "approver"]
    token = subprocess.check_output(command, text=True, **stack.options("console")).strip()
    # Windows of seconds cannot make up a day, so those panels are tried on the closed window.
    empty = {re.sub('window="(day|week)"', 'window="closed"', each) for each in panel_queries()}
    # No payment matures in minutes. The test of live chargebacks reads those two metrics.
    empty = {each for each in empty if "regraft_matured_" not in each}
    stack.post("chargebacks", token, {"chargebacks": [{"transaction_id": rush["id"][0]}]})

    def answer_and_look():
        stack.assert_running()
        if requests := stack.post("leases", token, {"count": 50})["requests"]:
            answers = [
                {"transaction_id": each["transaction_id"], "verdict": "fraud"} for each in requests
            ]
            stack.post("labels", token, {"answers": answers})
        empty.difference_update([each for each in empty if stack.query(each)])
        return not empty

    try:
        wait_for(answer_and_look, timeout_s=180, pause_s=0.5)
    finally:
        print("\n".join(sorted(empty)))


def test_each_service_stops_cleanly_when_compose_tells_it_to(stack):
    processes = [stack.processes[name] for name in stack.services]
    for process in processes:
        process.terminate()
    assert [process.wait(30) for process in processes] == [0] * len(processes)
