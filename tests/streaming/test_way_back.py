import pytest

from regraft.messages import Change, ModelVersion
from regraft.streaming.versions import way_back


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([], None),
        ([("graft", -1), ("refine", -1), ("refine", -1)], 1),
        ([("graft", -1), ("rebuild", 0)], 2),
        ([("graft", -1), ("rebuild", 0), ("refine", -1)], None),
        ([("graft", -1), ("rollback", -1)], None),
    ],
)
def test_a_rollback_undoes_the_latest_repair_whole_or_does_not_guess(changes, expected):
    known = {
        n + 1: ModelVersion(n + 1, n or None, "live", Change(kind, "", "", [leaf]), "", 0, 0, None)
        for n, (kind, leaf) in enumerate([("publish", 0), *changes])
    }
    assert way_back(known[len(known)], known) == expected
