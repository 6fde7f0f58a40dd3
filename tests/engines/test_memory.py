from types import SimpleNamespace

import psutil
import pytest

from ridgewise.engines import Engine, memory


@pytest.mark.parametrize("free", [1e6, 9e9])
@pytest.mark.parametrize(
    ("max_memory", "container", "expected"),
    [
        (None, float("inf"), 6e9),
        (None, 2e9, 1.2e9),
        (None, 40e9, 6e9),
        ("1GB", 2e9, 1e9),
        ("50GB", 2e9, 5e10),
    ],
)
def test_budget_follows_the_user_then_the_total_and_never_what_is_free(
    monkeypatch, free, max_memory, container, expected
):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10e9, available=free))
    monkeypatch.setattr(memory, "container_limit", lambda: container)
    monkeypatch.setattr(memory, "total_memory", memory.total_memory.__wrapped__)
    engine = Engine(max_memory=max_memory)
    assert engine.budget() == expected
    assert engine.affords(expected)
    assert not engine.affords(expected + 1)


def test_container_limit_ignores_what_is_in_use(tmp_path):
    (tmp_path / "own").write_text("0::/outer/inner\n")
    assert memory.container_limit(tmp_path, tmp_path / "own") == float("inf")
    for group, limit, used in [("outer", 1000, 900), ("outer/inner", 800, 10)]:
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.current").write_text(f"{used}\n")
        (tmp_path / group / "memory.stat").write_text("inactive_file 0\n")
    assert memory.container_limit(tmp_path, tmp_path / "own") == 800
    assert memory.container_room(tmp_path, tmp_path / "own") == 100


def test_too_little_free_memory_is_an_error_that_names_the_option(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"needs 200 MB, but this machine can spare 100 MB.*max_memory"):
        Engine().require_memory(2e8, "This", "Do less.")


@pytest.mark.parametrize(
    ("own", "files", "room"),
    [
        ("0::/", {"memory.max": 4000, "memory.current": 500}, 3500),
        ("0::/", {"memory.max": 4000}, 4000),
        ("0::/", {"memory.max": "max", "memory.current": 500}, float("inf")),
        (
            "0::/",
            {
                "memory.max": 4000,
                "memory.current": 3990,
                "memory.stat": "anon 300\nfile 3600\nshmem 200\n"
                "inactive_file 400\nactive_file 3000\nslab_reclaimable 90",
            },
            3500,
        ),
        (
            "5:cpu,memory:/job",
            {
                "memory/memory.limit_in_bytes": 4000,
                "memory/memory.usage_in_bytes": 3900,
                "memory/memory.stat": "active_file 7\ntotal_inactive_file 400\ntotal_active_file 3000",
            },
            3500,
        ),
    ],
)
def test_a_container_has_room_in_its_page_cache_and_may_lack_files(tmp_path, own, files, room):
    (tmp_path / "memory").mkdir()
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.container_room(tmp_path, tmp_path / "own") == room
