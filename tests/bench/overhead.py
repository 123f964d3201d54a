"""What the library adds to a busy host, beside ThreadSanitizer and Helgrind."""

import statistics
from dataclasses import dataclass

from rig import CORES, Command, Environment, Missing, Rig, Table
from rig import abba, goal, output_of, pinned, program, reap_watchers

TASK_NS = 10_000
RUN_NS = 50_000_000
MORE_ROUNDS = 3
RIVAL_SHORTENING = {"tsan": 4, "helgrind": 50}
COLUMNS = {"work": 25, "plain": 11, "added": 24, "goal": 23, "watcher": 7}
POOLS = {"reference": "refpool", "GLib": "glib", "libuv": "libuv", "hand-written": "plain"}


@dataclass(frozen=True)
class Work:
    name: str
    workload: str
    argument: object
    goal: int
    unit: str = "%"


def cpu_ns(command: Command, env: Environment) -> float:
    return float(output_of(command, env).split()[0])


CONTENDED = [
    *(Work(f"10 µs tasks, {name}", f"tasks_{pool}", TASK_NS, 2) for name, pool in POOLS.items()),
    *(Work(f"empty tasks, {name}", f"tasks_{pool}", 0, 10) for name, pool in POOLS.items()),
    Work("create and join a thread", "primitives", "threads", 10),
    Work("condvar ping-pong", "primitives", "ping-pong", 5),
]
UNCONTENDED = [
    Work("lock and unlock", "primitives", "lock", 3, "ns"),
    Work("signal with no waiter", "primitives", "signal", 3, "ns"),
]


def compare(rig: Rig, work: Work, with_rivals: bool) -> list[str]:
    workload = rig.workload(work.workload)
    count = rig.scaled(round(RUN_NS / cpu_ns([workload, 2000, work.argument], {})))
    watcher_seconds: list[float] = []

    def plain() -> float:
        return cpu_ns([workload, count, work.argument], {})

    def watched() -> float:
        cost = cpu_ns([workload, count, work.argument], rig.preload())
        (seconds,) = reap_watchers()
        watcher_seconds.append(seconds)
        return cost

    def tsan() -> float:
        # Libraries that were not rebuilt for it would drown it in false reports.
        command = [rig.workload(f"{work.workload}_tsan"), count // RIVAL_SHORTENING["tsan"] + 1]
        return cpu_ns([*command, work.argument], {"TSAN_OPTIONS": "report_bugs=0"})

    def helgrind() -> float:
        command = [program("valgrind"), "-q", "--tool=helgrind", workload]
        return cpu_ns([*command, count // RIVAL_SHORTENING["helgrind"] + 1, work.argument], {})

    cost = abba(rig.rounds * MORE_ROUNDS, plain, watched)
    cells = [f"{cost.base:,.1f} ns"]
    if work.unit == "ns":
        cells += [f"{cost.added:+.1f} ns", goal(f"+{work.goal} ns", cost.added <= work.goal)]
    else:
        cells += [cost.percent, cost.against(work.goal)]
    cells.append(f"{statistics.median(watcher_seconds) * 1e3:.0f} ms")
    for rival in (tsan, helgrind) if with_rivals else ():
        try:
            cells.append(f"{rival() / cost.base:.1f}×")
        except Missing:
            cells.append("missing")
    return cells


def one_core(rig: Rig) -> None:
    """CPU time of pools and primitives, on one core"""
    table = Table("CPU time per operation, pinned to one core", **COLUMNS, TSan=6, Helgrind=8)
    with pinned(CORES[-1:]):
        for work in CONTENDED + UNCONTENDED:
            table.measure(work.name, compare, rig, work, True)


def all_cores(rig: Rig) -> None:
    """the same, with all cores contending"""
    table = Table(f"CPU time per operation, on {len(CORES)} cores", **COLUMNS)
    for work in CONTENDED:
        table.measure(work.name, compare, rig, work, False)
