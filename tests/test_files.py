import stat

import pytest

from regraft.errors import RegraftError
from regraft.files import replacing, write_text


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "kept").write_text("old")

    def write_half():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="disk is full"):
        write_half()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("private", "mode"), [(False, 0o644), (True, 0o600)])
def test_a_link_is_followed_and_the_mode_is_kept_unless_private(tmp_path, private, mode):
    (path := tmp_path / "real").write_text("old")
    path.chmod(0o644)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link, private=private) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == mode
        draft.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
    assert link.is_symlink()


def test_text_that_cannot_be_written_is_an_error_that_names_the_file(tmp_path):
    with pytest.raises(RegraftError, match=r"Cannot write .*plot\.svg: No such"):
        write_text(tmp_path / "gone" / "plot.svg", "<svg/>")
