"""What the library adds to a busy host, beside ThreadSanitizer and Helgrind."""

import statistics
from dataclasses import dataclass

from rig import CORES, Command, Environment, Missing, Rig, Table
from rig import abba, goal, output_of, pinned, program, reap_watchers

TASK_NS = 10_000
RUN_NS = 100_000_000
RIVAL_SHORTENING = {"tsan": 4, "helgrind": 50}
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


def all_work(rig: Rig) -> list[Work]:
    step_ns = min(cpu_ns([rig.workload("primitives"), 10**7, "spin"], {}) for _ in range(5))
    steps = round(TASK_NS / step_ns)
    return [
        *(Work(f"10 µs tasks, {name}", f"tasks_{pool}", steps, 2) for name, pool in POOLS.items()),
        *(Work(f"empty tasks, {name}", f"tasks_{pool}", 0, 10) for name, pool in POOLS.items()),
        Work("create and join a thread", "primitives", "threads", 10),
        Work("condvar ping-pong", "primitives", "ping-pong", 5),
        Work("lock and unlock", "primitives", "lock", 3, "ns"),
        Work("signal with no waiter", "primitives", "signal", 3, "ns"),
    ]


def compare(rig: Rig, work: Work) -> list[str]:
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

    cost = abba(rig.rounds, plain, watched)
    added = cost.added if work.unit == "ns" else (cost.ratio - 1) * 100
    cells = [
        f"{cost.base:,.1f} ns",
        f"{added:+.1f} {work.unit}",
        goal(f"+{work.goal} {work.unit}", added <= work.goal),
        f"{cost.ratio:.2f}× ({cost.spread})",
        f"{statistics.median(watcher_seconds) * 1e3:.0f} ms",
    ]
    for rival in tsan, helgrind:
        try:
            cells.append(f"{abba(1, plain, rival).ratio:.2f}×")
        except Missing:
            cells.append("missing")
    return cells


def print_table(rig: Rig, title: str) -> None:
    table = Table(
        title, work=26, plain=12, added=9, goal=14, ratio=19, watcher=7, TSan=7, Helgrind=8
    )
    for work in all_work(rig):
        table.measure(work.name, compare, rig, work)


def one_core(rig: Rig) -> None:
    """CPU time of pools and primitives, on one core"""
    with pinned(CORES[-1:]):
        print_table(rig, "CPU time per operation, pinned to one core")


def all_cores(rig: Rig) -> None:
    """the same, with all cores contending"""
    print_table(rig, f"CPU time per operation, on {len(CORES)} cores")
