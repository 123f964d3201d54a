"""`attach`, `report CORE` and `check`, beside the tools that people use today."""

import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from rig import Command, Environment, Host, Rig, Table, abba, goal, output_of, program, wall_seconds

WORKLOADS = Path(__file__).parent / "workloads"
STARVED, SUSPECT = 66, 67
SIZES, CORE_THREADS = (4, 64, 1000, 10_000), 1000
PROCESSES = 1000
SETTLING_S = 0.5
LONG_LOOK_S = 5
GDB = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"]


@dataclass(frozen=True)
class Look:
    seconds: float
    lines: int
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds * 1e3:,.0f} ms, {self.lines:,} lines, {self.peak_mb:.0f} MB"


def look(rig: Rig, command: Command, statuses: tuple[int, ...] = (0,)) -> Look:
    """The median of the rounds. A child of ours would inherit our peak memory; one of time's not."""
    log, peak = rig.scratch / "look.txt", rig.scratch / "peak.txt"
    timed = [program("time"), "-q", "-f", "%M", "-o", peak, *command]
    times: list[float] = []
    while len(times) < rig.rounds and sum(times) < LONG_LOOK_S:
        times.append(wall_seconds(timed, {"DEBUGINFOD_URLS": ""}, statuses, str(log)))
    return Look(statistics.median(times), log.read_bytes().count(b"\n"), int(peak.read_text()) / 1024)


def attach_to(rig: Rig, host: Host) -> Command:
    return [rig.poolwatch, "attach", "--stall", 0, host.pid]


def settle(host: Host) -> None:
    host.await_ready()
    time.sleep(SETTLING_S)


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
        ours = look(rig, commands[0], (STARVED, SUSPECT))
        theirs = [look(rig, command) for command in commands[1:]]

    over_eu_stack, over_gdb = (other.seconds / ours.seconds for other in theirs)
    goals = {
        1000: goal("20× eu-stack, 45 lines", over_eu_stack >= 20 and ours.lines <= 45),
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


def seconds_to_report(command: Command, env: Environment) -> float:
    began = time.perf_counter()
    with Host(["sh", "-c", 'exec "$@" 2>&1', "sh", *command], env) as host:
        next(line for line in host.stdout if line.startswith("SUMMARY"))
        return time.perf_counter() - began


def proof(rig: Rig) -> None:
    """how soon a proven deadlock is reported"""
    table = Table("From start to a proven deadlock's report", under=10, median=7, slowest=7, goal=14)
    sample = rig.build / "samples/sync_over_async"
    for name, command, env in (
        ("LD_PRELOAD", [sample], rig.preload()),
        ("check", [rig.poolwatch, "check", "--", sample], {}),
    ):
        times = [seconds_to_report(command, env) * 1e3 for _ in range(rig.rounds * 3)]
        median, slowest = statistics.median(times), max(times)
        table.row(name, f"{median:.0f} ms", f"{slowest:.0f} ms", goal("250 ms", slowest <= 250))


def check(rig: Rig) -> None:
    """what `check` adds to a short test, and to 1,000 of them"""
    table = Table("poolwatch check", command=28, plain=10, added=11, ratio=6, goal=14)
    test, processes = [rig.workload("primitives"), 4, "threads"], rig.scaled(PROCESSES)
    repeat = ["sh", "-c", f'for _ in $(seq {processes}); do "$@"; done', "sh"]
    for name, command, rounds, most_ms in (
        ("a short threaded test", test, rig.rounds * 10, 10),
        (f"{processes:,} such tests", [*repeat, *test], rig.rounds, None),
        (f"{processes:,} runs with no thread", [*repeat, program("true")], rig.rounds, None),
    ):
        cost = abba(
            rounds,
            lambda: wall_seconds(command, {}) * 1e3,
            lambda: wall_seconds([rig.poolwatch, "check", "--", *command], {}) * 1e3,
        )
        verdict = goal(f"+{most_ms} ms", cost.added < most_ms) if most_ms else ""
        table.row(name, f"{cost.base:,.1f} ms", f"{cost.added:+,.1f} ms", f"{cost.ratio:.2f}×", verdict)
