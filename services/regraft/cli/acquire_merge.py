"""`regraft acquire-merge`. It stands apart from `acquire`, whose learners are slow to import."""

from pathlib import Path

from regraft.offline.acquiring.merge import merge_bought
from regraft.offline.tables import check_writable, write_table


def merge(file: Path, bought: Path, /, *, out: Path, id: str | None = None) -> None:
    """Put bought values into their table.

    Parameters
    ----------
    file
        The table that the list was made from.
    bought
        The list, with a `value` column added. Leave a value empty where the look-up found nothing.
    out
        The completed table to write.
    id
        The table's id column, to find rows by the list's `id` and not by its `row`.
    """
    check_writable(out, bought)
    merged = merge_bought(file, bought, id=id)
    write_table(merged.table, out)
    print(f"Filled {merged.filled:,} gaps, and wrote the table to {out}.")
    if merged.unanswered:
        print(f"{merged.unanswered:,} had no value. In the next round, add --asked {bought}.")
