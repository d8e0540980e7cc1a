"""The log in Moto's imitation of S3, on loopback and with credentials of its own."""

import uuid

import httpx2
import pytest
from moto.server import ThreadedMotoServer
from pydantic import ValidationError

from regraft.decision_log import StoredLog
from regraft.decision_log.manifest import Progress
from regraft.decision_log.object_store import ObjectFolder
from regraft.decision_log.rows import to_rows
from regraft.decision_log.stored import folder_of
from regraft.decision_log.writer import LogWriter
from regraft.durations import DAY
from regraft.errors import Fenced, RegraftError
from regraft.settings import Settings
from tests.support.blocks import NOON_MS, block


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    httpx2.put(f"{url}/bucket", trust_env=False).raise_for_status()
    yield url
    server.stop()


def settings_for(endpoint, bucket="bucket", **more):
    store = {
        "aws_endpoint": endpoint,
        "aws_allow_http": True,
        "aws_region": "us-east-1",
        "aws_access_key_id": "only-for-this-test",
        "aws_secret_access_key": "not-a-real-secret",
    }
    location = f"s3://{bucket}/{uuid.uuid4().hex}/"
    return Settings(decision_log={"location": location, "store": store | more})


def append(log, id):
    log.append(to_rows([block([id], entities={"card": [7]})]), Progress())


def test_it_is_written_compacted_read_and_expired(endpoint):
    log, folder = LogWriter(settings := settings_for(endpoint)), folder_of(settings)
    append(log, "a")
    append(log, "b")

    def overtaken(rows):
        log.compact(NOON_MS + DAY)
        return rows.select("id")

    assert sorted(StoredLog(settings).query(overtaken)["id"]) == ["a", "b"]
    assert StoredLog(settings).of_entity("card", 7).height == 2
    assert sorted(folder.names()) == ["_manifest.json", log.manifest.files[0].name]
    log.expire(NOON_MS + 121 * DAY)
    assert folder.names() == ["_manifest.json"]


def test_a_second_writer_fences_the_first_and_the_next_clears_what_that_left(endpoint):
    first, second = LogWriter(settings := settings_for(endpoint)), LogWriter(settings)
    with pytest.raises(Fenced):
        append(first, "a")
    append(second, "b")
    assert StoredLog(settings).find(["a", "b"])["id"].to_list() == ["b"]
    LogWriter(settings)
    assert len(folder_of(settings).names()) == 2


def test_a_write_that_is_repeated_because_its_answer_was_lost_counts_once(endpoint, monkeypatch):
    log, swap = LogWriter(settings := settings_for(endpoint)), ObjectFolder.swap
    monkeypatch.setattr(ObjectFolder, "swap", lambda *given: swap(*given) and swap(*given))
    append(log, "a")
    append(log, "b")
    assert StoredLog(settings).extent().rows == 2


def test_a_wrong_bucket_or_setting_is_named(endpoint):
    with pytest.raises(RegraftError, match=r"cannot list .*s3://absent/.*NoSuchBucket"):
        LogWriter(settings_for(endpoint, "absent"))
    with pytest.raises(RegraftError, match="aws_regoin"):
        LogWriter(settings_for(endpoint, aws_regoin="us-east-1"))


@pytest.mark.parametrize("location", ["ftp://host/log", "az://container/log?sig=token"])
def test_a_location_that_cannot_be_used_is_refused_unquoted(location):
    with pytest.raises(ValidationError) as refusal:
        Settings(decision_log={"location": location})
    assert location not in str(refusal.value)
