"""Columns that name a card, a merchant or a device, as the text that a message would hold."""

import numpy as np
import polars as pl

from regraft.errors import RegraftError
from regraft.model.columns import Texts
from regraft.offline.tables.cells import is_text
from regraft.offline.tables.numbers import whole_if_exact


def to_entity(values: pl.Series) -> Texts:
    """Empty where missing."""
    if values.dtype.is_float():
        values = whole_if_exact(values.fill_nan(None))
    if values.dtype.is_float() and (values.abs() >= 2**53).any():
        raise RegraftError(
            f"Column {values.name!r} holds long numbers as floats, which have lost their last "
            "digits. Export it as text."
        )
    if not (is_text(values) or values.dtype.is_numeric() or isinstance(values.dtype, pl.Null)):
        raise RegraftError(
            f"Column {values.name!r} should hold text or numbers, but holds {values.dtype}."
        )
    # pandas writes whole numbers as 12.0 once one is missing.
    text = values.cast(pl.String).fill_null("").str.replace(r"^(\d+)\.0$", "$1")
    lengths = text.str.len_bytes().to_numpy().astype(np.int64)
    ends = np.cumsum(lengths)
    return Texts(np.frombuffer(text.str.join("").item().encode(), np.uint8), ends - lengths, ends)
