import errno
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


def refuse(monkeypatch, name, code):
    def refusal(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, name, refusal)


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode


@pytest.mark.parametrize(
    ("refused", "code"),
    [
        (None, 0),
        ("replace", errno.EBUSY),
        ("chmod", errno.EPERM),
        ("chmod", errno.ENOTSUP),
        ("chown", errno.EPERM),
    ],
)
def test_owner_group_and_mode_stay_whatever_the_file_system_refuses(old, monkeypatch, refused, code):
    old.chmod(0o640)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        os.chown(old, 1234, 4321)
    os.utime(old, (0, 0))
    before, inode = access(old), old.stat().st_ino
    if refused:
        refuse(monkeypatch, refused, code)
    with replacing(old) as temporary:
        temporary.write_text("n")
    assert (old.read_text(), access(old), list(old.parent.iterdir())) == ("n", before, [old])
    assert old.stat().st_mtime > 0
    assert refused or old.stat().st_ino != inode


def test_a_new_file_is_saved_where_modes_cannot_be_set(tmp_path, monkeypatch):
    refuse(monkeypatch, "chmod", errno.EPERM)
    with replacing(tmp_path / "new") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "new").read_text() == "new"


def test_a_writable_file_in_a_read_only_folder_is_written_in_place(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: path != old.parent)
    with replacing(old) as temporary:
        temporary.write_text("newer")
        assert list(old.parent.iterdir()) == [old]
    assert old.read_text() == "newer"


def test_a_failure_while_writing_in_place_puts_the_old_content_back(old, monkeypatch):
    refuse(monkeypatch, "replace", errno.EBUSY)

    def sync(_):
        if old.read_text() != "old":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"), replacing(old) as temporary:
        temporary.write_text("much longer")
    assert old.read_text() == "old"
