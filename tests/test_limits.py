import psutil
import pytest

from densa import DensaError, limits

GB = 2**30


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": 1000}, 1000),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": 2000}, 2000),
        ("0::/jobs/7", {"jobs/7/memory.max": 500, "jobs/8/memory.max": 1}, 500),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 3000}, 3000),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": 2**63 - 4096}, None),
        (None, {}, None),
    ],
)
def test_memory_is_the_least_that_a_cgroup_allows(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert limits.total_memory(tmp_path) == (expected or psutil.virtual_memory().total)


def test_a_network_past_the_container_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "total_memory", lambda: GB // 4)
    limits.check_memory(GB // 5)
    with pytest.raises(DensaError, match="does not fit in memory"):
        limits.check_memory(GB // 2)
