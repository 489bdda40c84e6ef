"""What a process costs, as the kernel counts it."""

import os
import signal
from pathlib import Path
from typing import Callable

from harness import Lab, Process, wait_until


def cpu_microseconds(*processes: Process) -> float:
    files = (task / "schedstat" for process in processes for task in _tasks(process))
    return sum(int(file.read_text().split()[0]) for file in files) / 1000


def wake_ups(process: Process) -> int:
    """How often its threads have gone to sleep."""
    texts = ((task / "status").read_text() for task in _tasks(process))
    return sum(int(text.partition("\nvoluntary_ctxt_switches:")[2].split()[0]) for text in texts)


def system_calls_per_request(lab: Lab, process: Process, load: Callable[[], int]) -> float | None:
    """`load` returns its number of requests. None if perf is missing or not permitted."""
    event = "raw_syscalls:sys_enter"
    # Once perf has attached it starts this command, and counts until that ends.
    attached = ["sh", "-c", "echo $$; exec sleep 600"]
    perf = lab.spawn("perf", "stat", "-x,", "-e", event, "-p", process.pid, "--", *attached)
    wait_until(lambda: perf.stdout or not perf.running, "perf to attach")
    if not perf.running:
        return None
    requests = load()
    os.kill(int(perf.stdout), signal.SIGTERM)
    perf.wait()
    count = next(line for line in perf.stderr.splitlines() if event in line).split(",")[0]
    return int(count) / requests


def _tasks(process: Process) -> list[Path]:
    return list(Path(f"/proc/{process.pid}/task").iterdir())
