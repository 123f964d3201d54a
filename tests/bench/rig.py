"""Starting processes, measuring them, and printing tables."""

import ctypes
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[object]
Environment = dict[str, str]

PR_SET_CHILD_SUBREAPER = 36
PR_SET_PTRACER = 0x59616D61
PATIENCE_S = 60
WORKLOADS = Path(__file__).parent / "workloads"
CORES = sorted(os.sched_getaffinity(0))
libc = ctypes.CDLL(None)


class Missing(Exception):
    """A program that a row needs is not there."""


@dataclass(frozen=True)
class Rig:
    build: Path
    scratch: Path
    rounds: int
    quick: bool

    @property
    def poolwatch(self) -> Path:
        return self.build / "bin/poolwatch"

    def preload(self, options: str = "") -> Environment:
        library = {"LD_PRELOAD": str(self.build / "lib/libpoolwatch.so")}
        return library | ({"POOLWATCH_OPTIONS": options} if options else {})

    def workload(self, name: str) -> str:
        return program(str(self.build / "bench" / name))

    def scaled(self, count: int) -> int:
        return max(count // 20, 1) if self.quick else count


def program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Missing(f"{Path(name).name} is missing")
    return path


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Confines the processes started meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def adopt_watchers() -> None:
    """Makes each watcher that the library starts our child, to measure it and to wait for it."""
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def watcher_of(host: int) -> int:
    children = Path("/proc/thread-self/children").read_text().split()
    (watcher,) = {int(child) for child in children} - {host}
    return watcher


def reap_watchers() -> list[float]:
    """The CPU seconds of each."""
    seconds = []
    while True:
        try:
            usage = os.wait4(-1, 0)[2]
        except ChildProcessError:
            return seconds
        seconds.append(usage.ru_utime + usage.ru_stime)


def output_of(command: Command, env: Environment) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | env, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} ended with status {result.returncode}\n{result.stderr}")
    return result.stdout


def wall_seconds(
    command: Command, env: Environment, statuses: Sequence[int] = (0,), log: str = os.devnull
) -> float:
    words, environment = [str(word) for word in command], dict(os.environ | env)
    redirect = [
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    began = time.perf_counter()
    pid = os.posix_spawnp(words[0], words, environment, file_actions=redirect)
    ended_with = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    seconds = time.perf_counter() - began
    if ended_with not in statuses:
        sys.exit(f"{' '.join(words)} ended with status {ended_with}")
    return seconds


class Host(subprocess.Popen[str]):
    """A process that runs for the length of a `with` block."""

    stdin: IO[str]
    stdout: IO[str]
    running = 0

    def __init__(self, command: Command, env: Environment) -> None:
        driver = os.getpid()
        super().__init__(
            [str(word) for word in command],
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            preexec_fn=lambda: libc.prctl(PR_SET_PTRACER, driver, 0, 0, 0),  # for Yama
        )
        Host.running += 1

    def __exit__(self, *_: object) -> None:
        self.terminate()
        super().__exit__(None, None, None)
        Host.running -= 1
        if not Host.running:  # or this would wait for the other hosts too
            reap_watchers()

    def await_ready(self) -> None:
        if self.stdout.readline() != "ready\n":
            sys.exit(f"{self.args!r} ended early")


def await_true(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"waited in vain for {what}")
        time.sleep(0.01)


def kilobytes(pid: int, file: str, field: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[0])


def resident_kb(pid: int) -> int:
    return kilobytes(pid, "smaps_rollup", "Rss")


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    lists = (task / "children" for task in Path(f"/proc/{pid}/task").iterdir())
    children = (int(child) for each in lists for child in each.read_text().split())
    return [pid, *(descendant for child in children for descendant in family(child))]


def cpu_seconds(pid: int) -> float:
    """With that of the children that it has waited for."""
    clock = ctypes.c_int()
    libc.clock_getcpuclockid(pid, ctypes.byref(clock))
    child_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(clock.value) + sum(map(int, child_ticks)) / os.sysconf("SC_CLK_TCK")


def findings(path: Path) -> list[dict[str, object]]:
    """The deadlocks and starvations that are in a JSON report so far."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [each for each in map(json.loads, lines) if each["kind"] in ("deadlock", "starvation")]


@dataclass(frozen=True)
class Comparison:
    """The mean of A and of B in each round."""

    rounds: list[tuple[float, float]]

    @property
    def base(self) -> float:
        return statistics.median(a for a, _ in self.rounds)

    @property
    def ratio(self) -> float:
        return statistics.median(b / a for a, b in self.rounds)

    @property
    def added(self) -> float:
        return statistics.median(b - a for a, b in self.rounds)

    @property
    def interval(self) -> tuple[float, float]:
        """The true median ratio lies between these two rounds 19 times in 20, by the sign test."""
        ratios = sorted(b / a for a, b in self.rounds)
        outside = max(math.floor((len(ratios) - 1.96 * math.sqrt(len(ratios)) - 1) / 2), 0)
        return ratios[outside], ratios[-1 - outside]

    @property
    def percent(self) -> str:
        change, low, high = ((ratio - 1) * 100 for ratio in (self.ratio, *self.interval))
        return f"{change:+.1f} % ({low:+.1f} to {high:+.1f})"

    def against(self, percent: int) -> str:
        """A goal is a most if it is positive, and a least if negative."""
        sign = math.copysign(1, percent)
        met, *ends = (
            sign * (ratio - 1) * 100 <= abs(percent) for ratio in (self.ratio, *self.interval)
        )
        return goal(f"{percent:+} %", met) + ("" if all(end == met for end in ends) else ", in noise")


def abba(rounds: int, a: Callable[[], float], b: Callable[[], float]) -> Comparison:
    """Runs A, B, B, A, so that a machine that steadily speeds up or slows down favours neither."""
    samples = [(a(), b(), b(), a()) for _ in range(rounds)]
    return Comparison([((a1 + a2) / 2, (b1 + b2) / 2) for a1, b1, b2, a2 in samples])


def goal(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'MISSED'}"


class Table:
    """Markdown, a row at a time."""

    printed: list["Table"] = []

    def __init__(self, title: str, **widths: int) -> None:
        self.title, self.text, self.widths = title, "", list(widths.values())
        self.printed.append(self)
        print(f"\n### {title}\n")
        self.row(*(name.replace("_", " ") for name in widths))
        self.row(*("-" * width for width in self.widths))

    def row(self, *cells: object) -> None:
        padded = [*cells, *[""] * len(self.widths)]
        texts = (str(cell).ljust(width) for cell, width in zip(padded, self.widths))
        line = f"| {' | '.join(texts)} |"
        self.text += f"{line}\n"
        print(line, flush=True)

    def measure(self, name: str, cells: Callable[..., Sequence[object]], *arguments: object) -> None:
        try:
            self.row(name, *cells(*arguments))
        except Missing as missing:
            self.row(name, f"skipped: {missing}")
