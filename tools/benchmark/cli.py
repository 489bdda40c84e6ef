"""Measures Keyway beside twemproxy, Predixy and Codis (if on PATH) and one Redis, on loopback.

Prints Markdown. Exits with 1 if a contender failed a row, as it does by one error reply.
System calls are counted where `perf stat` is installed and permitted.
"""

import argparse
import fnmatch
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path

from harness import ROOT, server_version

from . import chart, memory, report, reshard, rig, workloads
from .model import FAILURES, Benchmark, Options, Result

BENCHMARKS = [*workloads.BENCHMARKS, *memory.BENCHMARKS, *reshard.BENCHMARKS]


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    for pattern in arguments.rows:
        if not any(_matches(benchmark, pattern) for benchmark in BENCHMARKS):
            parser.error(f"no row or group matches '{pattern}'; see --list")
    if (
        min(arguments.seconds, arguments.scale, 1 if arguments.runs is None else arguments.runs)
        <= 0
    ):
        parser.error("--seconds, --scale and --runs must be more than 0")
    chosen = [b for b in BENCHMARKS if any(_matches(b, p) for p in arguments.rows or ["*"])]
    if arguments.list:
        print("\n".join(f"{b.group:12} {b.name:16} {b.title}" for b in chosen))
        return 0
    if arguments.load:
        results: report.Report = json.loads(arguments.load.read_text())
    else:
        _prepare()
        options = Options(arguments.contenders, arguments.runs, arguments.seconds, arguments.scale)
        results = _run(chosen, options, arguments.json)
    print(report.markdown(results))
    if arguments.svg:
        arguments.svg.write_text(chart.svg(results))
    return int(any(row["failures"] for row in results["rows"]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tools/bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="names of rows or groups, or patterns such as 'mget-*' (all)")
    add("--list", action="store_true", help="list the rows")
    add("--contenders", nargs="+", choices=report.NAMES, help="measure only these")
    add("--runs", type=int, help="runs of which to take the median (up to 5, by row)")
    add("--seconds", type=float, default=0.3, help="rough length of a run (%(default)s)")
    add("--scale", type=float, default=1, help="multiplies the data of the reshard rows (1)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--svg", type=Path, metavar="FILE", help="also draw the headline rows here")
    add("--load", type=Path, metavar="FILE", help="measure nothing: report this JSON file")
    return parser


def _matches(benchmark: Benchmark, pattern: str) -> bool:
    return pattern == benchmark.group or fnmatch.fnmatch(benchmark.name, pattern)


def _prepare() -> None:
    setup = "source tools/setup.sh; install_redis; install_packages nutcracker; build_programs"
    subprocess.run(["bash", "-c", setup], cwd=ROOT, stdout=sys.stderr, check=True)
    os.environ["PATH"] += f":{ROOT}/.cache/bin"  # where install_redis may have put the server
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rig.pin_load()


def _run(benchmarks: list[Benchmark], options: Options, path: Path | None) -> report.Report:
    command = shlex.join(["tools/bench", *sys.argv[1:]])
    results = report.Report(command=command, machine=_machine(), rows=[])
    for benchmark in benchmarks:
        started = time.monotonic()
        try:
            result = benchmark.run(options)
        except FAILURES as failure:
            print(failure, file=sys.stderr)
            result = Result(failures={"the whole row": str(failure)})
        print(f"{benchmark.name}: {time.monotonic() - started:.1f} s", file=sys.stderr)
        results["rows"].append(
            report.Row(
                name=benchmark.name,
                group=benchmark.group,
                title=benchmark.title,
                tenfold_of=benchmark.tenfold_of,
                figures=result.figures,
                failures=result.failures,
            )
        )
        if path:
            path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    return results


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kind, version = server_version()
    server = f"{kind.capitalize()} {'.'.join(map(str, version))}"
    return f"{len(rig.CORES)} cores of {models[0] if models else 'an unnamed CPU'}, with {server}"
