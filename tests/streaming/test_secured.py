"""`regraft run` as a user starts it, against a real broker that wants TLS and SASL/SCRAM."""

import json
import re
import signal
import subprocess

import httpx2
import pytest

from benchmarks.kafka.stage import REGRAFT
from deploy.kafka.local import LocalKafka
from regraft.errors import RegraftError
from regraft.messages import Decision, WindowReport
from regraft.model import storage
from regraft.parts import PARTS
from regraft.streaming.cluster import Cluster, KafkaUnavailable
from regraft.streaming.reader import read
from tests.support.kafka import fresh_settings, wait_for, write_settings
from tests.support.kafka_payments import payments, small_model


@pytest.fixture(scope="module")
def secured(kafka_tools):
    with LocalKafka(secure=True) as kafka:
        yield kafka


def test_the_whole_loop_runs_and_no_secret_appears_in_any_output(secured, tmp_path):
    secrets = [secured.client["sasl.password"], "the-key-for-hashing-cards"]
    settings = fresh_settings(
        secured.brokers, kafka={"client": secured.client}, input={"card": "card"}, secret=secrets[1]
    )
    cluster, outputs = Cluster(settings), []
    write_settings(settings, tmp_path / "regraft.toml")
    storage.save(small_model(), tmp_path / "first.regraft")
    payments(3000).write_csv(tmp_path / "live.csv")

    def regraft(*words):
        done = subprocess.run([*REGRAFT, *words], cwd=tmp_path, capture_output=True, text=True)
        outputs.append(done.stdout + done.stderr)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def counted():
        windows = {each.start_ms: each for each in read(cluster, WindowReport)}.values()
        return sum(w.transactions for w in windows) == 3000 and any(w.labels for w in windows)

    assert "queued" in regraft("model", "publish", "first.regraft")
    log = tmp_path / "run.log"
    with log.open("w") as file:
        run = subprocess.Popen([*REGRAFT, "run"], cwd=tmp_path, stdout=file, stderr=file)
    try:
        wait_for(lambda: "deciding with version 1" in log.read_text(), 180)
        assert "Sent 3,000" in regraft("replay", "live.csv", "--label", "label")
        wait_for(counted)
        wait_for(lambda: log.read_text().count(" ready\n") >= len(PARTS))
        assert json.loads(regraft("model", "list", "--json"))[0]["kind"] == "publish"
        outputs += [
            get(f"{url}/metrics") for url in re.findall(r"metrics on (\S+)", log.read_text())
        ]
    finally:
        run.send_signal(signal.SIGTERM)
        code = run.wait(60)

    assert (code, log.read_text().count(" stopped\n")) == (0, len(PARTS))
    assert len(list(read(cluster, Decision))) == 3000
    assert sum("regraft_messages_total" in each for each in outputs) == len(PARTS)
    assert not [s for s in secrets for output in [*outputs, log.read_text()] if s in output]


def get(url):
    return httpx2.get(url, trust_env=False).text


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        ({"sasl.password": "not-the-password"}, r"Check sasl\.mechanism, sasl\.username"),
        ({"ssl.ca.location": "probe"}, r"Check security\.protocol and ssl\.ca\.location"),
        ({"security.protocol": "PLAINTEXT"}, r"security\.protocol"),
    ],
)
def test_a_wrong_setting_is_named_within_the_deadline(secured, wrong, fix, capfd):
    cluster = Cluster(fresh_settings(secured.brokers, kafka={"client": secured.client | wrong}))
    with pytest.raises(KafkaUnavailable, match=fix) as error:
        cluster.metadata(timeout_s=3)
    said = str(error.value) + capfd.readouterr().err
    assert "not-the-password" not in said
    assert secured.client["sasl.password"] not in said


def test_a_secret_that_the_client_quotes_is_masked(secured):
    client = {"sasl.password": "hunter2", "security.protocol": "hunter2"}
    with pytest.raises(RegraftError, match=r'Invalid value "\*\*\*".*security\.protocol'):
        Cluster(fresh_settings(secured.brokers, kafka={"client": client})).producer()
