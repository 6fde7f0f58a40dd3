import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"
WITHOUT_EXTRAS = """
import runpy, sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars", "matplotlib", "jinja2", "torch", "dask"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_the_demo_needs_no_extras_and_beats_the_mean():
    result = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, DEMO], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    model, mean = map(float, re.findall(r"RMSE.*: ([\d.]+)", result.stdout))
    assert model < 0.5 * mean
