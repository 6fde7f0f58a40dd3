"""What servers do to a process: end its main thread, hang up on it, or lack a compiler."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from ridgewise import AutoKernelRidge


def test_a_thread_that_outlives_the_main_one_gets_the_same_predictions():
    code = """
import threading, numpy as np, ridgewise
def serve():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(700, 3))
    one, two = (ridgewise.KernelRidge(kernel="rbf", n_jobs=jobs).fit(X, X[:, 0]) for jobs in (1, 2))
    print(np.array_equal(one.predict(X), two.predict(X)))
threading.Thread(target=serve).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_hang_up_leaves_no_copy_of_the_input(tmp_path, under_nohup):
    X = np.random.default_rng(0).normal(size=(12, 2))
    AutoKernelRidge().fit(X, X[:, 0]).save(tmp_path / "model")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b", comments="")
    (tmp_path / "scratch").mkdir()
    code = f"""
import os, shutil, signal
from ridgewise.cli import main
signal.signal(signal.SIGHUP, signal.{"SIG_IGN" if under_nohup else "SIG_DFL"})
def after_a_hang_up(function):
    return lambda path, **options: signal.raise_signal(signal.SIGHUP) or function(path, **options)
def syncing(descriptor):
    shutil.rmtree = after_a_hang_up(shutil.rmtree)
    signal.raise_signal(signal.SIGHUP)
os.fsync = syncing
main()
"""
    command = [sys.executable, "-c", code, "predict", "model", "rows.csv", "--output", "out.csv"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path / "scratch")})
    assert done.returncode == (0 if under_nohup else 128 + signal.SIGHUP)
    left = {path.name for path in tmp_path.rglob("*")} - {"model", "rows.csv", "scratch"}
    assert left == ({"out.csv"} if under_nohup else set())


@pytest.mark.skipif(os.name != "posix", reason="makes executable files")
@pytest.mark.parametrize(
    ("capability", "files", "chosen_compiler", "fused"),
    [
        (8, ["gcc", "Python.h"], None, True),
        (9, ["own-cc", "Python.h"], "own-cc", True),
        (7, ["gcc", "Python.h"], None, False),
        (9, ["Python.h"], None, False),
        (9, ["gcc", "Python.h"], "own-cc", False),
        (9, ["clang"], None, False),
    ],
)
def test_cuda_is_plain_pytorch_where_triton_cannot_run(
    monkeypatch, tmp_path, capability, files, chosen_compiler, fused
):
    torch = pytest.importorskip("torch")
    from ridgewise.engines.torch import TorchEngine, resources

    for name in files:
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    if chosen_compiler:
        monkeypatch.setenv("CC", chosen_compiler)
    card = SimpleNamespace(major=capability, total_memory=16e9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(resources, "_usable_device", torch.device)
    monkeypatch.setattr(resources, "find_spec", lambda name: name)
    monkeypatch.setattr(resources, "sysconfig", SimpleNamespace(get_path=lambda name: tmp_path))
    assert TorchEngine("cuda").has_triton == fused
