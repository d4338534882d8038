"""The limits on memory and processors, read from made-up cgroup folders and from ulimit."""

import subprocess
import sys
from math import inf

import pytest

from infobottle import _native

VERSION_1 = "5:cpuset:/other\n4:memory:/job/step\n3:cpuacct,cpu:/job\n1:name=systemd:/job\n"
#: The process's cgroups, the files under /sys/fs/cgroup, and the bytes and processors they allow.
CASES = {
    "no cgroups": ("", {}, inf, inf),
    "no limits": ("0::/\n", {"memory.max": "max", "cpu.max": "max 100000"}, inf, inf),
    "a container": ("0::/\n", {"memory.max": 4096, "cpu.max": "150000 100000"}, 4096, 1.5),
    "a tighter ancestor, and a stranger": (
        "0::/job/step\n",
        {
            "job/memory.max": 2**40 + 1,
            "job/cpu.max": "400000 100000",
            "job/step/memory.max": 2**41,
            "job/step/cpu.max": "100000 50000",
            "other/memory.max": 1,
        },
        2**40 + 1,
        2,
    ),
    "version 1": (
        VERSION_1,
        {
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/job/step/memory.limit_in_bytes": 8192,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100_000,
            "cpu/job/cpu.cfs_quota_us": 50_000,
            "cpu/job/cpu.cfs_period_us": 100_000,
            "cpu/other/cpu.cfs_quota_us": 1000,
            "cpu/other/cpu.cfs_period_us": 100_000,
        },
        8192,
        0.5,
    ),
    "a version 1 container": (VERSION_1, {"memory/memory.limit_in_bytes": 4096}, 4096, inf),
}


@pytest.mark.parametrize("case", CASES)
def test_cgroup_limits(tmp_path, case):
    cgroups, settings, size, processors = CASES[case]
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in settings.items()}
    for name, text in (files | {"proc/self/cgroup": cgroups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits = _native.cgroup_limits(str(tmp_path))
    assert (limits.bytes, limits.processors) == (size, processors)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the mapped size in /proc")
def test_what_is_mapped_counts_against_the_address_space():
    script = """
import mmap, resource
from infobottle import _native
mapped = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**28, mapped + 2**28))
before = _native.memory_limit()
block = mmap.mmap(-1, 2**27)
print(before, _native.memory_limit())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], timeout=120)
    assert list(map(int, printed.split())) == pytest.approx([2**28, 2**27], abs=2**22)
