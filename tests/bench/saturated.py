"""What watching costs a service that is already saturated."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from rig import WORKLOADS, Command, Comparison, Host, Rig, Table, goal, program

SECONDS = 10
MOST_PAUSE_MS = 10


@dataclass(frozen=True)
class Reading:
    served: float
    paused_ms: float
    at: float


def read(host: Host) -> Reading:
    """A workload answers each line with the tasks it has served and the time it has lost."""
    print(file=host.stdin, flush=True)
    served, paused_ms = map(float, host.stdout.readline().split())
    return Reading(served, paused_ms, time.monotonic())


def one_round(rig: Rig, command: Command) -> list[tuple[float, float]]:
    """Both run at once, so both meet the same machine. The round includes the report."""
    report = rig.scratch / "saturated.json"
    report.unlink(missing_ok=True)
    watching = [rig.poolwatch, "run", "--json", report, "--", *command]
    with Host(command, {}) as plain, Host(watching, {}) as watched:
        hosts = plain, watched
        for host in hosts:
            host.await_ready()
        first = [read(host) for host in hosts]
        time.sleep(SECONDS / 2 if rig.quick else SECONDS)
        last = [read(host) for host in hosts]
    if '"saturation"' not in report.read_text():
        sys.exit(f"{command[0]} was not found saturated")
    return [
        ((b.served - a.served) / (b.at - a.at), (b.paused_ms - a.paused_ms) / (b.at - a.at))
        for a, b in zip(first, last)
    ]


def compare(rig: Rig, command: Callable[[], Command]) -> list[str]:
    rounds = [one_round(rig, command()) for _ in range(rig.rounds)]
    rate = Comparison([(plain[0], watched[0]) for plain, watched in rounds])
    pause_ms = statistics.median(watched[1] - plain[1] for plain, watched in rounds)
    return [
        f"{rate.base:,.0f} /s",
        rate.percent,
        rate.against(-1),
        f"{pause_ms:+.1f} ms/s",
        goal(f"{MOST_PAUSE_MS} ms/s", pause_ms <= MOST_PAUSE_MS),
    ]


def saturated(rig: Rig) -> None:
    """throughput and pauses of a saturated service, under run"""
    table = Table(
        "A saturated service", pool=18, plain=9, change=22, goal=22, added_pause=12, pause_goal=16
    )
    table.measure("Java, 200 workers", compare, rig, lambda: [program("java"), WORKLOADS / "Saturated.java"])
    table.measure("Python, 32 workers", compare, rig, lambda: [sys.executable, WORKLOADS / "saturated.py"])
