import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from regraft.decision_log.rows import to_rows
from regraft.errors import RegraftError
from regraft.streaming.formats.blocks import (
    MAX_BLOCK_BYTES,
    DamagedBlock,
    decode_block,
    encode_block,
)
from tests.support.blocks import block

ROW = st.tuples(
    st.text(),
    st.floats(),
    st.floats(width=32),
    st.none() | st.text(),
    st.integers(-(2**63), 2**63 - 1),
)


def assert_arrives_unchanged(sent):
    messages = list(encode_block(sent))
    arrived = to_rows(map(decode_block, messages))
    assert_frame_equal(arrived, to_rows([sent]), check_exact=True)
    return messages


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(ROW, min_size=1, max_size=5))
def test_every_value_arrives_exactly(rows):
    ids, wide, narrow, texts, longs = map(list, zip(*rows, strict=True))
    features = {"wide": wide, "narrow": narrow, "text": texts}
    assert_arrives_unchanged(block(ids, 1, longs, features, {"card": longs}))


def test_a_feature_that_fits_32_bits_takes_half_the_room():
    ids, values = [str(n) for n in range(1000)], np.append(np.arange(999) / 8, np.nan)
    (narrow,), (wide,) = (encode_block(block(ids, features={"x": values + n})) for n in (0, 0.1))
    assert len(wide) - len(narrow) == 4 * 1000


def test_a_large_batch_is_split_with_only_the_categories_that_each_part_uses():
    ids = [f"payment-{n}" for n in range(5000)]
    features = {"note": [None, *(each * 40 for each in ids[1:])]}
    messages = assert_arrives_unchanged(block(ids, features=features))
    assert 2 < len(messages) < 8
    assert max(map(len, messages)) <= MAX_BLOCK_BYTES


def test_damage_is_told_from_a_later_format():
    (message,) = encode_block(block(["a", "b"]))
    for damaged in [*(message[:size] for size in range(len(message))), message + b"!", b"x" * 99]:
        with pytest.raises(DamagedBlock):
            decode_block(damaged)
    with pytest.raises(RegraftError, match="upgrade the recorder") as refusal:
        decode_block(message[:3] + b"\2" + message[4:])
    assert not isinstance(refusal.value, DamagedBlock)
