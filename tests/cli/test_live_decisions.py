"""explain --id, lookup, model export, and version numbers in place of model files."""

import io
import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from regraft.cli.app import build_app
from regraft.cli.model_option import noting_cold_profiles
from regraft.decision_log import Gap, StoredLog
from regraft.decision_log.manifest import Progress
from regraft.decision_log.rows import to_rows
from regraft.decision_log.writer import LogWriter
from regraft.durations import HOUR, wall_ms
from regraft.errors import RegraftError
from regraft.messages import Decision
from regraft.model import storage
from regraft.model.columns import Texts
from regraft.model.model import Graft
from regraft.model.rules import Condition, Rule
from regraft.profiles import Entity
from regraft.settings import Settings
from tests.support.blocks import block
from tests.support.kafka import deployment, fresh_settings, running, wait_for, write_settings
from tests.support.kafka_payments import collect, feed, payments, publish, small_model

CARD = "4111111111111111"
PAYMENTS = payments(300).with_columns(
    card=pl.when(pl.int_range(pl.len()) % 100 == 7).then(pl.lit(CARD)).otherwise("card")
)
IDS = PAYMENTS["id"].cast(pl.String)


def grafted():
    """Flags nearly everything, so that it cannot be mistaken for the first version."""
    return replace(
        small_model(), grafts=(Graft(-1, Rule((Condition("amount", above=0.5),)), 0.95),)
    )


@pytest.fixture(scope="module")
def live(brokers):
    """Version 2 decided the first 200 payments, and version 3 the last 101. Version 1 none."""
    settings = fresh_settings(brokers, input={"card": "card"}, secret="only for this test")
    with deployment(settings) as cluster:
        publish(cluster)
        publish(cluster, 2, grafted())
        with running(settings, "scorer", "recorder") as healths:
            wait_for(lambda: healths["scorer"].model_version == 2)
            feed(cluster, PAYMENTS[:200])
            collect(cluster, Decision, 200)
            publish(cluster, 3)
            wait_for(lambda: healths["scorer"].model_version == 3)
            feed(cluster, PAYMENTS[199:])
            wait_for(lambda: StoredLog(settings).extent().rows == 301)
        yield settings


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(words, typed=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        build_app()(words.split(), result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return command


@pytest.fixture
def run(live, command):
    write_settings(live, Path("regraft.toml"))
    return command


def test_a_decision_is_explained_by_the_version_that_made_it(run):
    said = run(f"explain --id {IDS[0]}")
    assert "by version 2.\nFlagged, with a 95" in said
    assert "Grafted rule" in said
    assert "--model 3 gives:\nPassed" in run(f"explain --id {IDS[0]} --model 3")


def test_of_two_decisions_on_an_id_either_can_be_explained(run):
    explain = f"explain --id {IDS[199]} --json"
    latest, first = json.loads(run(explain)), json.loads(run(f"{explain} --row 0"))
    assert [each["logged"]["model_version"] for each in (first, latest)] == [2, 3]
    assert first["probability"] == first["logged"]["probability"] > latest["probability"]
    with pytest.raises(RegraftError, match="there is no row 2"):
        run(f"{explain} --row 2")


def test_a_version_that_did_not_make_the_decision_does_not_explain_it(run, live, monkeypatch):
    monkeypatch.setenv("REGRAFT_DECISION_LOG__LOCATION", "other")
    other = Settings(kafka=live.kafka, decision_log={"location": "other"})
    LogWriter(other).append(to_rows([block(["a"])]), Progress())
    with pytest.raises(RegraftError, match="the version that has that number now gives"):
        run("explain --id a")


def test_a_card_is_found_and_is_nowhere_in_the_log_or_the_output(run, live):
    said = run("lookup", f"{CARD}\r\n")
    assert [line.split()[-1] for line in said.splitlines()[1:4]] == IDS[[7, 107, 207]].to_list()
    assert "3 decision(s) on this card." in said
    found = json.loads(run("lookup --last 1 --json", CARD))
    assert (found["total"], [each["id"] for each in found["decisions"]]) == (3, [IDS[207]])
    assert "0 decision(s) on this card.\nThe log holds 301" in run("lookup", "another")
    assert CARD not in said + StoredLog(live).query(lambda rows: rows).write_csv()


def test_a_look_up_that_could_find_nothing_says_why(run, monkeypatch):
    for words, typed, complaint in [
        (f"lookup {CARD}", "", "at the prompt"),
        (f"lookup --entity {CARD}", "x", "It has card"),
        (f"explain --id {CARD}", "", "has no decision on"),
        ("lookup", "", "no card was given"),
    ]:
        with pytest.raises(RegraftError, match=complaint) as refusal:
            run(words, typed)
        assert CARD not in str(refusal.value)
    monkeypatch.setenv("REGRAFT_SECRET", "another")
    with pytest.raises(RegraftError, match="another secret"):
        run("lookup", CARD)


def test_masked_fields_stay_hidden(run, monkeypatch):
    amount = f"{PAYMENTS['amount'][7]:,.2f}"

    def shown():
        said = [run("lookup", CARD), run(f"explain --id {IDS[7]}")]
        return [amount in each for each in said] + ["amount > 0.5" in run("model show 2")]

    assert shown() == [True] * 3
    monkeypatch.setenv("REGRAFT_CONSOLE__MASK", "amount")
    assert shown() == [False] * 3


def test_a_version_serves_as_its_exported_file_does(run):
    PAYMENTS.drop("card").write_parquet("payments.parquet")
    assert run("model export 2") == "Wrote version 2 to version-2.regraft.\n"
    assert storage.load(Path("version-2.regraft")).grafts == grafted().grafts
    for words in (
        "model show {} --json",
        "explain payments.parquet --row 3 --model {}",
        "score payments.parquet --out scores.csv --model {}",
    ):
        assert (
            run(words.format(2)) == run(words.format("version-2.regraft")) != run(words.format(3))
        )
    assert "version 3 to live.regraft" in run("model export --out live.regraft")
    with pytest.raises(RegraftError, match="there is no version 9"):
        run("model export 9")


def test_a_cards_decisions_are_in_event_time_however_wild(command):
    key = Settings().profile_key
    cards = {"card": key.hashes(Texts.of([CARD] * 2))}
    sent = block(["wild", "usual"], times_ms=[2**62, 0], entities=cards)
    LogWriter(Settings()).append(
        to_rows([replace(sent, key_fingerprint=key.fingerprint)]), Progress()
    )
    _, usual, wild, *_ = command("lookup", CARD).splitlines()
    assert (usual[:10], wild[:12]) == ("1970-01-01", "out of range")


def test_a_version_with_profiles_is_said_to_have_none_on_a_file(capsys):
    noting_cold_profiles(small_model())
    assert not capsys.readouterr().err
    noting_cold_profiles(replace(small_model(), entities=(Entity("card", "card"),)))
    assert "start from nothing" in capsys.readouterr().err


def test_an_id_that_is_not_found_comes_with_every_likely_reason(command):
    with pytest.raises(RegraftError, match=r"no decision log in .*regraft-decisions"):
        command("explain --id b")
    log, now_ms = LogWriter(Settings()), wall_ms()

    def reasons():
        with pytest.raises(RegraftError, match="has no decision on 'b'") as refusal:
            command("explain --id b")
        return str(refusal.value)

    assert "The log is empty.\nThe log has yet to catch up" in reasons()
    log.append(to_rows([block(["a"], now_ms)]), Progress(complete_until_ms=now_ms))
    assert "expire after 120d" in reasons()
    assert "behind" not in reasons()
    log.append(to_rows([]), Progress(complete_until_ms=now_ms - HOUR), [Gap(HOUR, 2 * HOUR)])
    assert "The log is 1h behind" in reasons()
    assert "between 1970-01-01 01:00:00Z and 1970-01-01 02:00:00Z are lost" in reasons()
