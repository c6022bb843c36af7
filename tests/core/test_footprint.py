import pytest

from robotd.footprint import available_bytes


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 8_192_000),
        ({"jobs/mine": "max"}, 8_192_000),
        ({"jobs/mine": 9_000_000_000}, 8_192_000),
        ({"jobs/mine": 5_000_000}, 4_000_000),
        ({"jobs/mine": 5_000_000, "jobs": 3_000_000}, 2_000_000),
        ({".": 2_000_000}, 1_000_000),
    ],
)
def test_the_tightest_limit_on_memory_counts_and_cached_files_do_not(tmp_path, limits, expected):
    files = {
        "proc/meminfo": "MemTotal: 16000 kB\nMemAvailable: 8000 kB\n",
        "proc/self/cgroup": "1:name=systemd:/\n0::/jobs/mine\n",
    }
    for group, limit in limits.items():
        files[f"sys/fs/cgroup/{group}/memory.max"] = f"{limit}\n"
        files[f"sys/fs/cgroup/{group}/memory.stat"] = "anon 1000000\nfile 900000\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == expected
