import ast
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec, resolve_name
from pathlib import Path
from unittest.mock import Mock

import numba
import numpy as np
import pytest

import ridgewise
from ridgewise.engines import warm_up
from ridgewise.engines.compiled import cache_key, misses
from ridgewise.engines.compiled.building import routine

PACKAGE = Path(ridgewise.__file__).parent
GAUSSIAN_AT_ONE = """
import numpy as np
from ridgewise.engines.compiled.sweeps import apply_profile
statistics = np.ones((1, 1))
apply_profile(0, statistics)
print(statistics.item(), len(apply_profile.stats.cache_hits))
"""


def test_a_changed_profile_is_compiled_anew_and_an_unchanged_one_is_not(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "ridgewise", ignore=shutil.ignore_patterns("__pycache__"))
    # The estimators take longer to import than the routine does to compile.
    (tmp_path / "ridgewise" / "__init__.py").write_text("")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def value_and_cache_hits():
        command = [sys.executable, "-c", GAUSSIAN_AT_ONE]
        value, hits = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()
        return float(value), int(hits)

    assert value_and_cache_hits() == (pytest.approx(np.exp(-0.5)), 0)
    assert value_and_cache_hits() == (pytest.approx(np.exp(-0.5)), 1)
    profiles = tmp_path / "ridgewise" / "kernels" / "profiles.py"
    profiles.write_bytes(profiles.read_bytes().replace(b"decay(squared, 0.5)", b"decay(squared, 0.25)"))
    assert value_and_cache_hits() == (pytest.approx(np.exp(-0.25)), 0)


def test_nothing_is_cached_once_the_source_has_changed_under_a_running_process(monkeypatch, tmp_path):
    assert cache_key.cache_key()
    (tmp_path / "upgraded.py").write_text("FAR = 1.0")
    monkeypatch.setattr(cache_key, "inlined_sources", lambda: [tmp_path / "upgraded.py"])
    assert cache_key.cache_key() is None


def doubled_and_cache_hits():
    """What a new process would get."""

    @routine
    def double(x):
        return 2 * x

    return double(21), len(double.stats.cache_hits)


@pytest.fixture
def cache_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:600] + bytes([content[600] ^ 1]) + content[601:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_cache_is_a_miss_and_is_mended(cache_folder, damage):
    assert doubled_and_cache_hits() == (42, 0)
    (file,) = cache_folder.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [doubled_and_cache_hits() for _ in range(2)] == [(42, 0), (42, 1)]


def test_a_cache_file_that_can_be_neither_read_nor_written_is_a_miss(cache_folder):
    doubled_and_cache_hits()
    (file,) = cache_folder.glob("*/*")
    file.unlink()
    file.mkdir()
    assert doubled_and_cache_hits() == (42, 0)
    assert list(cache_folder.glob("*/*")) == [file]


@pytest.mark.parametrize(("n_jobs", "cached", "processes"), [(2, False, 1), (1, False, 0), (2, True, 0)])
def test_only_a_miss_with_a_core_to_spare_starts_another_compiler(
    cache_folder, monkeypatch, n_jobs, cached, processes
):
    monkeypatch.setattr(subprocess, "Popen", popen := Mock())
    if cached:
        doubled_and_cache_hits()
    with warm_up.compiling_ahead(n_jobs):
        doubled_and_cache_hits()
    assert popen.call_count == popen.return_value.kill.call_count == processes
    assert not misses.listeners


def test_after_warming_up_a_fit_compiles_nothing():
    code = """
import numpy as np, ridgewise.kernels
from ridgewise.engines.compiled import misses
misses.listeners.append(print)
X = np.random.default_rng(0).normal(size=(1500, 3))
kernel = ridgewise.kernels.Matern(length_scale=[1, 1, 0.01])
for options in {"solver": "iterative"}, {"approximation": "nystrom"}, {"approximation": "local"}:
    ridgewise.KernelRidge(0.1, kernel=kernel, **options).fit(X, X[:, 0]).predict(X)
"""
    subprocess.run([sys.executable, "-m", warm_up.__name__], check=True)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""


def imported_files(source):
    """The package's own files that a module imports from, at any depth of its code."""
    package = ".".join(source.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            names = [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [(module, alias.name) for alias in node.names]
        else:
            continue
        for module, member in names:
            if module.partition(".")[0] == "ridgewise":
                spec = find_spec(module)
                if member and spec.submodule_search_locations:
                    spec = find_spec(f"{module}.{member}") or spec
                yield Path(spec.origin)


def test_the_key_covers_all_that_the_compiled_modules_import():
    keyed = set(cache_key.inlined_sources())
    imported = {file for source in keyed for file in imported_files(source)}
    assert PACKAGE / "kernels" / "profiles.py" in imported
    assert imported | set((PACKAGE / "engines" / "compiled").rglob("*.py")) <= keyed
