"""A real Apache Kafka on this machine, from its Maven artifacts. It needs Java 17 and Maven.

python -m deploy.kafka.local [--port 9092] [--nodes 3] [--secure] [--data FOLDER]
"""

import argparse
import base64
import fcntl
import hashlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

POM = Path(__file__).with_name("pom.xml")
RUNNING_BROKERS = "KAFKA_TEST_BROKERS"
"""Names a running broker for tests and benchmarks to use, so that they start none."""
HOST = "127.0.0.1"
START_TIMEOUT_S = 180


def missing_tools() -> str | None:
    """What to install, if Kafka cannot be started here."""
    if shutil.which("java") and shutil.which("mvn"):
        return None
    return "Apache Kafka needs Java 17 and Maven: apt install default-jre-headless maven"


def jars(pom: Path = POM) -> Path:
    """The folder of the jars that it names, fetched once into the user's cache."""
    if reason := missing_tools():
        raise SystemExit(reason)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regraft"
    folder = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print("Fetching Apache Kafka with Maven...", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            run_maven("-f", str(pom), *goal)
            with suppress(OSError):  # Another process may have got there first.
                Path(scratch, "jars").rename(folder)
    return folder


def run_maven(*arguments: str) -> None:
    """One at a time, as two would download into the same local repository."""
    with POM.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        _run("mvn", "-q", "-B", *arguments)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


class LocalKafka:
    """One node or three, on loopback. With no `data` folder, all is deleted on leaving.

    `properties` win over each broker's own, and `plugins` is a folder of Java classes they name.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        secure: bool = False,
        port: int = 0,
        data: Path | None = None,
        properties: Mapping[str, object] = {},
        plugins: Path | None = None,
    ) -> None:
        self._overrides, self._plugins = properties, plugins
        self._keep = data is not None
        self.folder = (data or Path(tempfile.mkdtemp(prefix="regraft-kafka-"))).resolve()
        ports = list(range(port, port + 3 * nodes)) if port else free_ports(3 * nodes)
        self._ports = [ports[node::nodes] for node in range(nodes)]
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self.brokers = ",".join(f"{HOST}:{ports[0]}" for ports in self._ports)
        self.client: dict[str, str] = {}
        """The librdkafka settings that a client needs besides `brokers`."""
        if secure:
            self.client = {
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": str(self.folder / "certificate.pem"),
                "sasl.mechanism": "SCRAM-SHA-512",
                "sasl.username": "regraft",
                "sasl.password": secrets.token_hex(16),
            }

    def __enter__(self) -> Self:
        try:
            self._prepare()
            for node in range(len(self._ports)):
                self.start(node)
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._keep:
            for process in self._processes.values():
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(20)
        for node in self._processes:
            self.kill(node)
        if not self._keep:
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, node: int) -> None:
        with (self.folder / f"{node}.log").open("ab") as log:
            command = [*_java(self._plugins), "kafka.Kafka", f"{self.folder}/{node}.properties"]
            self._processes[node] = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self, node: int) -> None:
        self._processes[node].kill()
        self._processes[node].wait()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline:
            for node, process in self._processes.items():
                if process.poll() is not None:
                    log = (self.folder / f"{node}.log").read_text()
                    raise RuntimeError(f"Kafka stopped:\n{log[-3000:]}")
            if self.in_sync():
                return
            time.sleep(0.2)
        raise RuntimeError(f"Kafka did not start in {START_TIMEOUT_S} s")

    def in_sync(self) -> bool:
        """Whether every node is up, and holds all that it should."""
        admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 0, **self.client})
        try:
            metadata = admin.list_topics(timeout=1)
        except KafkaException:
            return False
        partitions = [
            each for topic in metadata.topics.values() for each in topic.partitions.values()
        ]
        complete = all(len(each.isrs) == len(each.replicas) for each in partitions)
        return complete and len(metadata.brokers) == len(self._ports)

    def _prepare(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        options = [f"--cluster-id={base64.urlsafe_b64encode(uuid.uuid4().bytes)[:22].decode()}"]
        if self.client:
            self._make_certificate()
            user = f"name={self.client['sasl.username']},password={self.client['sasl.password']}"
            options += ["--add-scram", f"SCRAM-SHA-512=[{user}]"]
        for node in range(len(self._ports)):
            file = self.folder / f"{node}.properties"
            file.write_text("".join(f"{k}={v}\n" for k, v in self._properties(node).items()))
            if not (self.folder / str(node) / "meta.properties").exists():
                tool = [*_java(self._plugins), "kafka.tools.StorageTool"]
                _run(*tool, "format", "-c", str(file), *options)

    def _make_certificate(self) -> None:
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -addext subjectAltName=IP:"
        _run("openssl", *(request + HOST).split(), "-keyout", str(key), "-out", str(certificate))
        (self.folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())

    def _properties(self, node: int) -> dict[str, object]:
        nodes = len(self._ports)
        listeners = [
            f"{name}://{HOST}:{port}"
            for name, port in zip(("CLIENT", "PEER", "CONTROLLER"), self._ports[node], strict=True)
        ]
        protocol = self.client.get("security.protocol", "PLAINTEXT")
        properties: dict[str, object] = {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": (self.folder / str(node)).as_posix(),
            "listeners": ",".join(listeners),
            "listener.security.protocol.map": f"CLIENT:{protocol},PEER:PLAINTEXT,"
            "CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "PEER",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{voter}@{HOST}:{ports[2]}" for voter, ports in enumerate(self._ports)
            ),
            "auto.create.topics.enable": "false",
            "num.partitions": 4,
            "default.replication.factor": nodes,
            "min.insync.replicas": nodes // 2 + 1,
            "offsets.topic.replication.factor": nodes,
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.replication.factor": nodes,
            "transaction.state.log.min.isr": nodes // 2 + 1,
            "transaction.state.log.num.partitions": 3,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
        }
        if self.client:
            properties |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": (self.folder / "keystore.pem").as_posix(),
                "listener.name.client.sasl.enabled.mechanisms": "SCRAM-SHA-512",
                "listener.name.client.scram-sha-512.sasl.jaas.config": (
                    "org.apache.kafka.common.security.scram.ScramLoginModule required;"
                ),
            }
        return {**properties, **self._overrides}


@contextmanager
def any_brokers() -> Iterator[str]:
    """The broker that KAFKA_TEST_BROKERS names, or else one started for the purpose."""
    if running := os.environ.get(RUNNING_BROKERS):
        yield running
    else:
        with LocalKafka() as kafka:
            yield kafka.brokers


def run_java(*arguments: str) -> None:
    """Runs a Java program with Kafka's jars at hand."""
    _run(*_java(), *arguments)


def _java(plugins: Path | None = None) -> list[str]:
    # The quick compiler alone: on a small machine the other takes more than it gives back.
    flags = "-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    classes = os.pathsep.join(str(each) for each in (jars() / "*", plugins) if each)
    return ["java", *flags.split(), quiet, "-cp", classes]


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a local Apache Kafka until interrupted.")
    parser.add_argument("--port", type=int, default=9092, help="the first of three for each node")
    parser.add_argument("--nodes", type=int, choices=(1, 3), default=1)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--secure", action="store_true", help="TLS and SASL/SCRAM, with new keys")
    kind.add_argument("--data", type=Path, help="keep topics in this folder between runs")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalKafka(**vars(parser.parse_args())) as kafka:
        print("Kafka is running; Ctrl-C stops it. For regraft.toml:\n", file=sys.stderr)
        print(f'[kafka]\nbrokers = "{kafka.brokers}"')
        for name, value in kafka.client.items():
            print(f'client."{name}" = {json.dumps(value)}')
        sys.stdout.flush()
        signal.pause()


if __name__ == "__main__":
    main()
