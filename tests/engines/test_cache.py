import ast
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np
import pytest

import ridgewise
from ridgewise.engines.compiled import cache_key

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
