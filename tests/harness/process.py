"""Child processes that cannot outlive the test run."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from .wait import PATIENCE_SECONDS, wait_until

ROOT = Path(__file__).resolve().parents[2]

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|: runtime error: ")

# The parent-death signal comes when the forking *thread* ends, so one lasting thread forks.
_forker = ThreadPoolExecutor(max_workers=1)


def program(name: str) -> str:
    """The path of one of Keyway's programs."""
    return str(Path(os.environ.get("KEYWAY_BIN", ROOT / "build/bin")).resolve() / name)


class Process:
    """A program whose stdout and stderr go to files that start with `stem`."""

    def __init__(
        self,
        command: Sequence[object],
        stem: Path,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
    ) -> None:
        self.command = [str(word) for word in command]
        self.env = dict(env or {})
        self.name = stem.name
        self._stem = stem
        stem.with_suffix(".in").write_text(stdin)
        self._spawn()

    def _spawn(self) -> None:
        with (
            self._stem.with_suffix(".in").open("rb") as stdin,
            self._stem.with_suffix(".out").open("ab") as stdout,
            self._stem.with_suffix(".err").open("ab") as stderr,
        ):
            self._child: subprocess.Popen[Any] = _forker.submit(
                lambda: subprocess.Popen(
                    ["setpriv", "--pdeathsig", "KILL", *self.command],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self._stem.parent,
                    env=os.environ | self.env,
                    start_new_session=True,
                )
            ).result()
        # False once the test has ended the process, or has taken its exit status.
        self.should_run = True

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        return self._child.poll()

    @property
    def running(self) -> bool:
        return self.returncode is None

    @property
    def stdout(self) -> str:
        return self._stem.with_suffix(".out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stem.with_suffix(".err").read_text(errors="replace")

    @property
    def log(self) -> str:
        return self.stdout + self.stderr

    def wait_for_log(self, text: str, timeout: float = PATIENCE_SECONDS) -> None:
        wait_until(lambda: text in self.log or not self.running, repr(text), timeout)
        assert text in self.log, f"{self.name} ended without printing {text!r}:\n{self.log}"

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes resident now, or at the peak for "VmHWM"."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)
        stat = Path(f"/proc/{self.pid}/stat")
        wait_until(lambda: not self.running or ") T " in stat.read_text(), f"{self.name} to stop")

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def wait(self, timeout: float = PATIENCE_SECONDS) -> int:
        """Waits for the process to end by itself, and returns its exit status."""
        status = self._child.wait(timeout)
        self.should_run = False
        return status

    def finish(self, timeout: float = PATIENCE_SECONDS) -> str:
        """Waits for the process to succeed, and returns its stdout."""
        status = self.wait(timeout)
        assert status == 0, f"{' '.join(self.command)} exited with {status}:\n{self.log}"
        return self.stdout

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        # In this order: a SIGCONT during the exit would hang LeakSanitizer.
        self.thaw()
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        """Sends SIGKILL to the process and its children."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def faults(self) -> list[str]:
        """What went wrong in the process, whatever the test expected of it."""
        faults = []
        if _SANITIZER_REPORT.search(self.stderr):
            faults.append(f"{self.name} printed a sanitizer report")
        crashes = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
        if -(self.returncode or 0) in crashes:
            faults.append(f"{self.name} crashed with status {self.returncode}")
        return faults

    def close(self) -> list[str]:
        """Ends the process, and returns its faults."""
        self.kill()
        return self.faults()
