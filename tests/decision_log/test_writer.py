import itertools
import stat
from pathlib import Path

import polars as pl
import pyarrow.dataset
import pytest

from regraft.decision_log import Gap, StoredLog, writer
from regraft.decision_log.folder import LocalFolder
from regraft.decision_log.manifest import Progress
from regraft.decision_log.rows import to_rows
from regraft.decision_log.stored import Unreadable
from regraft.decision_log.writer import FAN_IN, LogWriter
from regraft.durations import DAY
from regraft.errors import Fenced, RegraftError
from regraft.settings import Settings
from tests.support.blocks import NOON_MS, block


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def settings(folder):
    return Settings(decision_log={"location": str(folder)})


def append(log, number, at_ms=NOON_MS, **options):
    """Three decisions, as the block at that offset."""
    rows = to_rows([block([f"{number}-{n}" for n in range(3)], at_ms, **options)])
    log.append(rows, Progress(offsets={0: number + 1}))


def ids_of(count):
    return sorted(f"{number}-{n}" for number in range(count) for n in range(3))


def logged(settings):
    return sorted(StoredLog(settings).query(lambda rows: rows.select("id"))["id"])


def parquet_files(folder):
    return sorted(folder.glob("*/*.parquet"))


def test_other_tools_read_it_by_day_and_only_its_owner_may(settings, folder):
    log = LogWriter(settings)
    log.append(to_rows([block(["a"]), block(["b"], NOON_MS + DAY)]), Progress())
    table = pyarrow.dataset.dataset(folder, partitioning="hive").to_table(["id", "day"])
    assert table.to_pydict() == {"id": ["a", "b"], "day": ["2027-01-15", "2027-01-16"]}
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in [folder, *folder.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_todays_files_stay_few_and_a_past_day_has_one(settings, folder):
    log = LogWriter(settings)
    for number in range(100):
        append(log, number, features={f"feature {number // 50}": [1, 2, 3]})
        log.compact(NOON_MS)
        assert len(parquet_files(folder)) < 3 * FAN_IN
    while log.compact(NOON_MS + DAY):
        pass
    assert len(parquet_files(folder)) == 1
    assert logged(settings) == ids_of(100)
    rows = StoredLog(settings).find(["0-1", "99-2"]).select("^number_.*$")
    assert rows.rows() == [(2, None), (None, 3)]


def test_compaction_makes_no_file_beyond_the_limit(settings, monkeypatch):
    monkeypatch.setattr(writer, "FILE_CELLS", 200)
    log = LogWriter(settings)
    for number in range(12):
        append(log, number)
    while log.compact(NOON_MS + DAY):
        pass
    assert len(log.manifest.files) == 3
    assert max(file.rows * file.columns for file in log.manifest.files) <= 200


class CrashError(Exception):
    pass


def test_a_crash_at_any_step_neither_loses_nor_doubles_a_decision(tmp_path, monkeypatch):
    def work(settings):
        log = LogWriter(settings)
        for number in range(log.manifest.progress.offsets.get(0, 0), 4):
            append(log, number)
            log.compact(NOON_MS + DAY)

    def crashing(step, steps_left):
        def counted(*arguments):
            step(*arguments)
            if next(steps_left) == 0:
                raise CrashError

        return counted

    for crash_after in itertools.count():
        folder = tmp_path / str(crash_after)
        settings = Settings(decision_log={"location": str(folder)})
        with monkeypatch.context() as patch:
            steps_left = itertools.count(crash_after, -1)
            for name in ("write", "delete"):
                patch.setattr(LocalFolder, name, crashing(getattr(LocalFolder, name), steps_left))
            try:
                work(settings)
                break
            except CrashError:
                pass
        work(settings)
        assert logged(settings) == ids_of(4)
        assert sorted(pl.read_parquet(parquet_files(folder))["id"]) == ids_of(4)
    assert crash_after > 15


def test_a_query_that_compaction_overtakes_is_run_again(settings):
    log = LogWriter(settings)
    append(log, 0)
    append(log, 1)

    def overtaken(rows):
        log.compact(NOON_MS + DAY)
        return rows.select("id")

    assert sorted(StoredLog(settings).query(overtaken)["id"]) == ids_of(2)


def test_a_second_writer_fences_the_first(settings):
    first = LogWriter(settings)
    append(first, 0)
    second = LogWriter(settings)
    with pytest.raises(Fenced, match="another recorder"):
        append(first, 1)
    append(second, 1)
    assert logged(settings) == ids_of(2)


def test_expiry_takes_old_days_and_no_file_of_the_users(settings, folder):
    log = LogWriter(settings)
    append(log, 0)
    append(log, 1, NOON_MS + DAY)
    append(log, 2, NOON_MS + 2 * DAY)
    (own := folder / "day=2027-01-16/mine.parquet").touch()
    LogWriter(settings).expire(NOON_MS + 122 * DAY)
    assert [each.name for each in sorted(folder.glob("day=*"))] == [
        "day=2027-01-16",
        "day=2027-01-17",
    ]
    assert [*own.parent.iterdir()] == [own]
    assert logged(settings) == ["2-0", "2-1", "2-2"]


def test_a_damaged_file_is_named_and_once_deleted_becomes_a_gap(settings, folder):
    log = LogWriter(settings)
    append(log, 0)
    append(log, 1, NOON_MS + 1)
    (damaged := folder / log.manifest.files[1].name).write_bytes(b"not Parquet")
    for read in (lambda: logged(settings), lambda: log.compact(NOON_MS + DAY)):
        with pytest.raises(Unreadable, match=damaged.name):
            read()
    damaged.unlink()
    assert LogWriter(settings).forget_missing() == 3
    assert logged(settings) == ids_of(1)
    assert StoredLog(settings).extent().gaps == (Gap(NOON_MS + 1, NOON_MS + 1),)


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (Path.unlink, "has lost its _manifest.json"),
        (lambda path: path.write_text("{"), "is damaged"),
        (lambda path: path.write_text('{"format": 2}'), "upgrade Regraft"),
        (lambda path: path.write_text('{"deployment": "staging"}'), "kafka.prefix 'staging'"),
    ],
)
def test_a_log_that_is_not_understood_is_left_as_it_is(settings, folder, harm, complaint):
    append(LogWriter(settings), 0)
    harm(folder / "_manifest.json")
    with pytest.raises(RegraftError, match=complaint):
        LogWriter(settings)
    assert len(parquet_files(folder)) == 1


def test_a_place_that_cannot_be_written_is_named(settings, folder):
    folder.touch()
    with pytest.raises(RegraftError, match=r"decision log in .*log: Not a directory"):
        LogWriter(settings)
