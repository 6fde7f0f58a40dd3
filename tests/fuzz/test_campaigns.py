import os
import subprocess
import sys
from pathlib import Path

import pytest

# Each thread's stack and buffers count towards the cap, so a large machine must not start them all.
FEW_THREADS = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize(("name", "trials"), [("model_bytes", 800), ("model_trees", 400), ("tables", 150)])
def test_damage_ends_in_a_clear_error_within_the_memory_cap(name, trials, tmp_path):
    command = [sys.executable, Path(__file__).with_name("campaigns.py"), name, str(trials)]
    environment = os.environ | FEW_THREADS | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > trials / 6
