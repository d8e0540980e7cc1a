from datetime import UTC, datetime

import pytest

from regraft.errors import RegraftError
from regraft.input_fields import InputFields
from regraft.messages import Chargeback
from regraft.operations.chargeback_files import ChargebackColumns, read_chargebacks
from regraft.settings import InputSettings
from regraft.streaming.formats.codec import Codec
from regraft.streaming.formats.framing import Unreadable

MARCH_14_MS = int(datetime(2024, 3, 14, tzinfo=UTC).timestamp() * 1000)


def read(tmp_path, text, **columns):
    (path := tmp_path / "chargebacks.csv").write_text(text)
    fields = InputFields(InputSettings(card="card"), None)
    return read_chargebacks(path, ChargebackColumns(**columns), fields).chargebacks


@pytest.mark.parametrize(
    "text",
    [
        "id,date\n007,2024-03-14\n",
        "\ufeffTransaction ID;Received\r\n 007 ;14.03.2024\r\n\r\n",
        "id,payment_id,payment_date,opened\ndp_1,007,2024-01-02,03/14/2024\n",
        "id,time,Chargeback Date,respond_by\n007,2024-01-02,14 March 2024,2024-04-01\n",
    ],
)
def test_the_transactions_id_and_the_chargebacks_own_date_are_found(tmp_path, text):
    assert read(tmp_path, text) == [Chargeback("007", MARCH_14_MS)]


def test_dates_may_be_left_out_and_reversals_named(tmp_path):
    text = "id,status\na,Won\nb,lost\nc,\n"
    found = read(tmp_path, text, reversed="status", reversed_value="won")
    assert found == [Chargeback("a", None, True), Chargeback("b"), Chargeback("c")]


@pytest.mark.parametrize(
    ("text", "columns", "problem"),
    [
        ("ref,date\na,2024-03-14\n", {}, "with --id"),
        ("id,opened,closed\na,2024-03-14,2024-04-14\n", {}, "with --date"),
        ("id,date\na,2024-03-14\n,2024-03-14\n", {}, "every row needs a transaction id"),
        ("id,date\na,2124-03-14\n", {}, "in the future"),
        ("id,date\na,12\n", {}, "--time-unit"),
        ("id,reversed\na,won\n", {}, "--reversed-value"),
        ("card,date\na,2024-03-14\n", {"id": "card"}, "is the card"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, text, columns, problem):
    with pytest.raises(RegraftError, match=problem):
        read(tmp_path, text, **columns)


def test_the_topic_takes_json():
    value = b'{"transaction_id": 17, "dated_ms": 1710374400000, "reason": "10.4"}'
    assert Codec(None).decode(Chargeback, value) == Chargeback("17", MARCH_14_MS)
    for bad in (b'{"id": "a"}', b'{"transaction_id": "a", "dated_ms": -1}', b"{", b"{},{}"):
        with pytest.raises(Unreadable, match="not a valid Chargeback"):
            Codec(None).decode(Chargeback, bad)
