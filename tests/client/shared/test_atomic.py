import os
import stat

import pytest

from tests.client.made import made_result

RESULT = made_result("a b", "c")
saves = pytest.mark.parametrize("save", [RESULT.save_html, RESULT.attention.save_npz])


@saves
def test_a_failed_save_leaves_the_old_file_and_no_other(save, tmp_path, monkeypatch):
    def full(_):
        raise OSError("the disk is full")

    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        save(tmp_path / "out")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


@saves
def test_a_save_follows_a_link_and_keeps_the_mode(save, tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to(real)
    save(str(tmp_path / "link"))
    assert real.stat().st_size
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_pipe_is_written_in_place_and_a_wrong_path_is_named(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    RESULT.attention.save_npz(pipe)
    assert os.read(reader, 2) == b"PK"
    os.close(reader)
    with pytest.raises(FileNotFoundError, match=r"absent/page\.html"):
        RESULT.save_html(tmp_path / "absent/page.html")
