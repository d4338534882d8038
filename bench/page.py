"""Turns pytest-benchmark's JSON into Markdown tables, with one for each file of benchmarks.

    python bench/page.py build/bench.json                       # prints them
    python bench/page.py build/bench.json docs/benchmarks.md    # rewrites those of the page

On the page, the table of bench_solver.py is the paragraph under the line `<!-- bench_solver -->`,
and the account of the machine is the one under `<!-- machine -->`. All other text is left alone.
"""

import argparse
import json
import re
import textwrap
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import floors

HEADER = """\
| Work | Ours | Baseline | Against | Ratio | Target | Error | Of floor |
| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |"""
PACKAGES = ("numpy", "scipy", "torch", "scikit-learn", "pandas", "polars")
RATES = {"float64", "float32", "bytes"}
LINE_WIDTH = 100


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{three_digits(seconds / scale)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def three_digits(number):
    return f"{number:.3g}" if number < 999 else f"{number:,.0f}"


def percent(share):
    if share >= 0.01:
        return f"{share:.0%}"
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"


def best_time(benchmark):
    return benchmark["stats"]["min"]


def comparison(ours, baseline):
    """The cells from Baseline to Error."""
    info, ratio = baseline["extra_info"], best_time(baseline) / best_time(ours)
    target = ""
    if info["target"]:
        target = f"{info['target']:g}×" + (" (missed)" if ratio < info["target"] else "")
    return [
        duration(best_time(baseline) / info["per"]),
        info["side"],
        f"**{three_digits(ratio)}×**" if ratio < 1 else f"{three_digits(ratio)}×",
        target,
        f"{info['error']:.1e}" if "error" in info else "",
    ]


def row(ours, baselines, rates):
    """The line of one case, beside its fastest baseline."""
    info = ours["extra_info"]
    work = f"{ours['group']} ({info['note']})" if "note" in info else ours["group"]
    cells = [work, duration(best_time(ours) / info["per"])]
    cells += comparison(ours, min(baselines, key=best_time)) if baselines else [""] * 5
    if "floor" in info and rates.keys() >= RATES:
        cells.append(percent(floors.Floor(**info["floor"]).seconds(rates) / best_time(ours)))
    else:
        cells.append("")
    return "| " + " | ".join(cells) + " |"


def tables(benchmarks):
    """Each table, by the name of its file."""
    ours, baselines = [], defaultdict(list)
    for benchmark in benchmarks:
        side = benchmark["extra_info"].get("side")
        if side == "infobottle":
            ours.append(benchmark)
        elif side:
            baselines[benchmark["group"]].append(benchmark)
    rates, lines = floors.rates(benchmarks), defaultdict(lambda: [HEADER])
    for benchmark in ours:
        file = Path(benchmark["fullname"].partition("::")[0]).stem
        lines[file].append(row(benchmark, baselines[benchmark["group"]], rates))
    return {file: "\n".join(table) for file, table in lines.items()}


def machine(run):
    info, rates = run["machine_info"], floors.rates(run["benchmarks"])
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return textwrap.fill(
        f"The machine: {info['cpu']['brand_raw']}, {info['instruction_set'].upper()}, "
        f"{info['threads']} threads on each side. BLAS does {rates['float64'] / 1e9:.0f} GFLOP/s "
        f"in float64 and reads {rates['bytes'] / 1e9:.0f} GB/s. "
        f"Python {info['python_version']}, {packages}.",
        LINE_WIDTH,
    )


def rewrite(page, paragraphs):
    """Replaces the paragraph under each name's comment. The page is written only if all exist."""
    text = page.read_text(encoding="utf-8")
    for name, paragraph in paragraphs.items():
        found = re.search(rf"^<!-- {name} -->\n((?:.+\n)*)", text, re.MULTILINE)
        if not found:
            raise SystemExit(f"{page} needs a section with the line <!-- {name} -->.")
        text = f"{text[: found.start(1)]}{paragraph}\n{text[found.end(1) :]}"
    page.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="the file that --benchmark-json wrote")
    parser.add_argument("page", type=Path, nargs="?", help="the page to rewrite")
    arguments = parser.parse_args()
    run = json.loads(arguments.results.read_text())
    found = tables(run["benchmarks"])
    if arguments.page:
        rewrite(arguments.page, found | {"machine": machine(run)})
    else:
        for file, table in found.items():
            print(f"\n{file}\n\n{table}")


if __name__ == "__main__":
    main()
