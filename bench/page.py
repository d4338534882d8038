"""`page.py ROWS PAGE` writes the benchmarks page from what `pytest bench --rows ROWS` saved."""

import itertools
import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import cpuinfo

import harness
import infobottle as ib

INTRODUCTION = """\
# Benchmarks

`make bench-page` writes this page in about half an hour. `make bench` prints the same tables, and
`ARGS="-k onset"` picks some. GPU figures are in [GPU](gpu.md).

Of the {count} rows, the {slower} in bold are slower than their baseline.

- **Machine:** {processor}, {threads} threads on each side, {isa}. Python {python}, {packages}.
- **Method:** both sides run in one process on the same inputs. A time is the best of the rounds
  that fit in half a second, or one run of a longer call. The cores are virtual and noisy, so read
  a ratio within a tenth of 1 as level.
- **Baseline:** the fastest of the peers and of what a skilled NumPy or PyTorch user would write.
- **Target:** the ratio that the project aims for, where it has set one.
- **Error:** the largest gap between the two results, unless a section says otherwise.
- **Of floor:** the least time that the work could take, over ours. It is the larger of the
  operations over BLAS's rate ({rate:.0f} GFLOP/s in float64) and the bytes over the bandwidth
  ({bandwidth:.0f} GB/s). Work that fits in cache can exceed 100%; sorting, searching, parsing
  and tiny calls stay far below it.
"""

rows = [harness.Row(**row) for row in json.loads(Path(sys.argv[1]).read_text())]
build = ib.build_info()
packages = ("numpy", "scipy", "torch", "scikit-learn", "pandas")
parts = [
    INTRODUCTION.format(
        count=len(rows),
        slower=sum(row.ratio < 1 for row in rows),
        processor=cpuinfo.get_cpu_info()["brand_raw"],
        threads=build.threads,
        isa=build.instruction_set.upper(),
        python=platform.python_version(),
        packages=", ".join(f"{name} {version(name)}" for name in packages),
        rate=harness.product_rate("f8") / 1e9,
        bandwidth=harness.bandwidth() / 1e9,
    ).strip()
]
first = ("The IB sweep", "Curves", "Long", "Tables", "Mutual")
rows.sort(key=lambda row: [*(row.topic.startswith(t) for t in first), True].index(True))
for topic, group in itertools.groupby(rows, lambda row: row.topic):
    title, _, remark = topic.partition("\n")
    parts += [f"## {title.rstrip('.')}", remark.strip(), harness.table(group)]
Path(sys.argv[2]).write_text("\n\n".join(filter(None, parts)) + "\n")
