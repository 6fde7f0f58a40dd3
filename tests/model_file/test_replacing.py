import os
import stat
import subprocess
import sys

import pytest

from ridgewise.files import replacing


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")
    return path


def test_replaces_through_a_link_and_keeps_permissions(old):
    old.chmod(0o640)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with replacing(link) as temporary:
        temporary.write_text("new")
        assert old.read_text() == "old"
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode)) == ("new", 0o640)
    assert link.is_symlink() and len(list(old.parent.iterdir())) == 2


def test_a_failure_leaves_only_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


def test_a_killed_writer_leaves_the_old_file(old):
    script = (
        "import os, sys; from ridgewise.files import replacing\n"
        "with replacing(sys.argv[1]) as path: path.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == 9
    assert old.read_text() == "old"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as temporary:
            temporary.write_text("new")
        assert reader.read() == "new" and pipe.is_fifo()


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("absent/file", "does not exist")])
def test_impossible_paths_are_refused_before_writing(tmp_path, name, message):
    with pytest.raises(OSError, match=message), replacing(tmp_path / name):
        pytest.fail("nothing should be written")
