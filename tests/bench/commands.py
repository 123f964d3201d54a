"""`attach`, `report CORE` and `check`, beside the tools that people use today."""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rig import WORKLOADS, Command, Environment, Host, Missing, Rig, Table, abba, family, findings
from rig import goal, kilobytes, output_of, program, wall_seconds

FOUND = STARVED, SUSPECT = 66, 67
SIZES, CORE_THREADS = (4, 64, 1000, 10_000), 1000
PROCESSES = 1000
QUEUED_TASKS, RESIDENT_MB = 100_000, 10_240
SETTLING_S = 0.5
LONG_LOOK_S = 3
GDB = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"]


@dataclass(frozen=True)
class Look:
    seconds: float
    lines: int
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds * 1e3:,.0f} ms, {self.lines:,} lines, {self.peak_mb:.0f} MB"


def repeat(rig: Rig, seconds: Callable[[], float]) -> list[float]:
    """A slow command gets fewer rounds."""
    times: list[float] = []
    while len(times) < rig.rounds * 3 and sum(times) < LONG_LOOK_S:
        times.append(seconds())
    return times


def look(rig: Rig, command: Command, statuses: tuple[int, ...] = (0,)) -> Look:
    """The median of the rounds. A child of ours would inherit our peak memory; one of time's not."""
    log, peak = rig.scratch / "look.txt", rig.scratch / "peak.txt"
    timed = [program("time"), "-q", "-f", "%M", "-o", peak, *command]
    times = repeat(rig, lambda: wall_seconds(timed, {"DEBUGINFOD_URLS": ""}, statuses, str(log)))
    return Look(statistics.median(times), log.read_bytes().count(b"\n"), int(peak.read_text()) / 1024)


def attach_to(rig: Rig, host: Host) -> Command:
    return [rig.poolwatch, "attach", "--stall", 0, host.pid]


def settle(host: Host) -> None:
    host.await_ready()
    time.sleep(SETTLING_S)


def is_proven(rig: Rig, command: Command) -> bool:
    """Runs one of our commands again, for its JSON. A fast look that proves nothing meets no goal."""
    report = rig.scratch / "look.json"
    report.unlink(missing_ok=True)
    wall_seconds([*command[:2], "--json", report, *command[2:]], {}, FOUND)
    return any(each["kind"] == "deadlock" and each["proven"] for each in findings(report))


def goal_with_proof(text: str, met: bool, proven: bool) -> str:
    return goal(text, met and proven) + ("" if proven else ", no proof")


def compare_stack_tools(rig: Rig, threads: int, core: bool) -> list[object]:
    crowd, eu_stack, gdb = rig.workload("crowd"), program("eu-stack"), program("gdb")
    with Host([crowd, threads, "hung"], {"MALLOC_ARENA_MAX": "1"}) as host:
        settle(host)
        commands = [attach_to(rig, host), [eu_stack, "-p", host.pid], [gdb, *GDB, "-p", host.pid]]
        if core:
            output_of([program("gcore"), "-o", rig.scratch / "core", host.pid], {})
            file = rig.scratch / f"core.{host.pid}"
            commands = [
                [rig.poolwatch, "report", file],
                [eu_stack, "--core", file, "-e", crowd],
                [gdb, *GDB, crowd, file],
            ]
        ours = look(rig, commands[0], FOUND)
        proven = is_proven(rig, commands[0])
        theirs = [look(rig, command) for command in commands[1:]]

    over_eu_stack, over_gdb = (other.seconds / ours.seconds for other in theirs)
    goals = {
        1000: goal_with_proof("30× eu-stack", over_eu_stack >= 30, proven),
        10_000: goal("20× gdb, 64 MB", over_gdb >= 20 and ours.peak_mb <= 64),
    }
    speed = f"{over_eu_stack:.1f}×, {over_gdb:.1f}×"
    return [ours, *theirs, speed, "" if core else goals.get(threads, "")]


def attach(rig: Rig) -> None:
    """one look at a hung process or a core, beside eu-stack and gdb"""
    table = Table(
        "One look at a hang", threads=11, poolwatch=24, eu_stack=31, gdb=33, as_fast=14, goal=30
    )
    for threads in SIZES[:2] if rig.quick else SIZES:
        table.measure(f"{threads:,}", compare_stack_tools, rig, threads, False)
    threads = rig.scaled(CORE_THREADS)
    table.measure(f"{threads:,}, core", compare_stack_tools, rig, threads, True)


def peak_mb_with_children(command: Command) -> float:
    """The largest sum of the peaks of the processes that are alive at one time, by polling."""
    peak = 0
    with Host(command, {}) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # one has just ended
                peak = max(peak, sum(kilobytes(pid, "status", "VmHWM") for pid in family(process.pid)))
    return peak / 1024


def measure_dry_run(rig: Rig, queued: int, resident_mb: int) -> tuple[float, float, bool]:
    """The milliseconds and megabytes of one `attach`, and whether it proved the deadlock."""
    free_kb = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    if free_kb / 1024 < resident_mb * 1.2:
        raise Missing("too little free memory")
    with Host([rig.workload("crowd"), 4, "hung", queued, resident_mb], {}) as host:
        settle(host)
        command = attach_to(rig, host)
        timed, proven = look(rig, command, FOUND), is_proven(rig, command)
        return timed.seconds * 1e3, max(timed.peak_mb, peak_mb_with_children(command)), proven


def dry_run(rig: Rig) -> None:
    """the cost of proof behind a long queue, and in a large process"""
    table = Table("The dry run", hung_pool_with=22, time=8, peak_memory=11, goal=24)

    def cells(queued: int, resident_mb: int) -> list[str]:
        ms, mb, proven = measure_dry_run(rig, queued, resident_mb)
        verdict = ""
        if queued:
            verdict = goal_with_proof("100 ms", ms <= 100, proven)
        elif resident_mb > 1:
            verdict = goal_with_proof("64 MB", mb <= 64, proven)
        return [f"{ms:,.0f} ms", f"{mb:.0f} MB", verdict]

    queued, resident_mb = rig.scaled(QUEUED_TASKS), rig.scaled(RESIDENT_MB)
    table.measure("nothing else", cells, 0, 1)
    table.measure(f"{queued:,} tasks queued", cells, queued, 1)
    table.measure(f"{resident_mb / 1024:.3g} GB resident", cells, 0, resident_mb)


def compare_runtime_tool(rig: Rig, runtime: Command, tool: Command) -> list[str]:
    theirs = [program(str(tool[0])), *tool[1:]]
    with Host([program(str(runtime[0])), *runtime[1:]], {}) as host:
        settle(host)
        cost = abba(
            rig.rounds,
            lambda: wall_seconds([*theirs, host.pid], {}),
            lambda: wall_seconds(attach_to(rig, host), {}, (STARVED,)),
        )
    times = (f"{seconds * 1e3:.1f} ms" for seconds in (cost.base + cost.added, cost.base))
    return [*times, f"{cost.ratio:.2f}×", goal("0.5×", cost.ratio <= 0.5)]


def runtimes(rig: Rig) -> None:
    """one look at Java and Python, beside jstack and py-spy"""
    table = Table("One look at a runtime", beside=14, poolwatch=9, theirs=9, ratio=6, goal=12)
    java, python = ["java", WORKLOADS / "Hung.java"], [sys.executable, WORKLOADS / "hung.py"]
    table.measure("Java, jstack", compare_runtime_tool, rig, java, ["jstack"])
    table.measure("Python, py-spy", compare_runtime_tool, rig, python, ["py-spy", "dump", "--pid"])


def seconds_to_end_of_check(rig: Rig) -> float:
    with Host([rig.poolwatch, "check", "--", rig.workload("crowd"), 4, "hung"], {}) as check:
        check.await_ready()
        began = time.perf_counter()
        if check.wait() != STARVED:
            sys.exit(f"check ended with status {check.returncode}")
        return time.perf_counter() - began


def seconds_to_report(command: Command, env: Environment) -> float:
    began = time.perf_counter()
    with Host(["sh", "-c", 'exec "$@" 2>&1', "sh", *command], env) as host:
        next(line for line in host.stdout if line.startswith("SUMMARY"))
        return time.perf_counter() - began


def proof(rig: Rig) -> None:
    """how soon a deadlock is proven"""
    table = Table("The time to prove a deadlock", until=46, median=8, slowest=8, goal=14)

    def row(name: str, seconds: Callable[[], float], most_ms: int, proven: bool = True) -> None:
        times = [each * 1e3 for each in repeat(rig, seconds)]
        median = statistics.median(times)
        verdict = goal_with_proof(f"{most_ms} ms", median <= most_ms, proven)
        table.row(name, f"{median:,.0f} ms", f"{max(times):,.0f} ms", verdict)

    row("`check` ends, on a hand-written pool", lambda: seconds_to_end_of_check(rig), 500)
    with Host([rig.workload("crowd"), 4, "hung"], {}) as host:
        settle(host)
        command = [rig.poolwatch, "attach", host.pid]
        proven = is_proven(rig, command)
        row("`attach` ends, with default options", lambda: wall_seconds(command, {}, FOUND), 300, proven)
    sample = [rig.build / "samples/sync_over_async"]
    name = "the preloaded library reports a described pool"
    row(name, lambda: seconds_to_report(sample, rig.preload()), 250)


def check(rig: Rig) -> None:
    """what `check` adds to a short test, and to 1,000 of them"""
    table = Table("poolwatch check", command=28, plain=10, added=11, ratio=6, goal=14)
    test, processes = [rig.workload("primitives"), 4, "threads"], rig.scaled(PROCESSES)
    loop = ["sh", "-c", f'for _ in $(seq {processes}); do "$@"; done', "sh"]
    few = (rig.rounds + 1) // 2
    for name, command, rounds, most_ms in (
        ("a short threaded test", test, rig.rounds * 10, 10),
        (f"{processes:,} such tests", [*loop, *test], few, None),
        (f"{processes:,} runs with no thread", [*loop, program("true")], few, None),
    ):
        cost = abba(
            rounds,
            lambda: wall_seconds(command, {}) * 1e3,
            lambda: wall_seconds([rig.poolwatch, "check", "--", *command], {}) * 1e3,
        )
        verdict = goal(f"+{most_ms} ms", cost.added < most_ms) if most_ms else ""
        table.row(name, f"{cost.base:,.1f} ms", f"{cost.added:+,.1f} ms", f"{cost.ratio:.2f}×", verdict)
