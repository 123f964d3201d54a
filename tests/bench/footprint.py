"""Start-up, memory, the idle watcher, and whether any of it grows."""

import json
import os
import time
from pathlib import Path

from rig import Environment, Host, Rig, Table, abba, await_true, cpu_seconds, goal, kilobytes
from rig import reap_watchers, resident_kb, wall_seconds, watcher_of

IDLE_THREADS, MANY_THREADS = 1000, 10_000
SETTLING_S, IDLING_S = 3, 10
SOAK_THREADS, SOAK_EPISODES, SOAK_STEPS = 1_000_000, 1000, 10
SOAK_STALL_MS, SOAK_HOLD_MS = 50, 400


def count_findings(path: Path) -> int:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return sum(json.loads(line)["kind"] in ("deadlock", "starvation") for line in lines)


def start_up(rig: Rig, table: Table) -> None:
    cost = abba(
        rig.scaled(rig.rounds * 60),
        lambda: wall_seconds(["true"], {}),
        lambda: wall_seconds(["true"], rig.preload()),
    )
    added_ms, watchers = cost.added * 1e3, len(reap_watchers())
    measured = f"{added_ms:+.2f} ms ({cost.ratio:.2f}×)"
    table.row("start-up with no thread", measured, goal("+0.2 ms", added_ms <= 0.2))
    table.row("watchers started by those runs", watchers, goal("0", watchers == 0))


def host_memory(rig: Rig, table: Table) -> None:
    def resident(env: Environment) -> float:
        with Host([rig.workload("crowd"), IDLE_THREADS, "idle"], env) as host:
            host.await_ready()
            return resident_kb(host.pid) / IDLE_THREADS

    cost = abba(1, lambda: resident({}), lambda: resident(rig.preload()))
    measured = f"{cost.added:+.1f} KB ({cost.ratio:.2f}×)"
    table.row("host memory per live thread", measured, goal("8 KB", cost.added <= 8))


def idle_watcher(rig: Rig, table: Table) -> None:
    with Host([rig.workload("crowd"), IDLE_THREADS, "idle"], rig.preload()) as host:
        host.await_ready()
        watcher, period = watcher_of(host.pid), rig.scaled(IDLING_S)
        time.sleep(rig.scaled(SETTLING_S))
        before = cpu_seconds(watcher)
        time.sleep(period)
        share = (cpu_seconds(watcher) - before) / period * 100
        peak_mb = kilobytes(watcher, "status", "VmHWM") / 1024
    name = f"watcher on {IDLE_THREADS:,} idle threads"
    table.row(f"{name}, CPU", f"{share:.2f} % of a core", goal("0.5 %", share <= 0.5))
    table.row(f"{name}, peak memory", f"{peak_mb:.1f} MB", goal("16 MB", peak_mb <= 16))


def many_threads(rig: Rig, table: Table) -> None:
    report, threads = rig.scratch / "crowd.json", rig.scaled(MANY_THREADS)
    with Host([rig.workload("crowd"), threads, "hung"], rig.preload(f"json={report}")) as host:
        host.await_ready()
        began = time.monotonic()
        await_true(lambda: count_findings(report) > 0, "the finding")
        seconds = time.monotonic() - began
        peak_mb = kilobytes(watcher_of(host.pid), "status", "VmHWM") / 1024
    table.row(f"report on {threads:,} hung threads", f"after {seconds:.1f} s, in {peak_mb:.0f} MB")


def footprint(rig: Rig) -> None:
    """start-up, memory, and the watcher's own cost"""
    table = Table("Footprint", figure=42, measured=22, goal=15)
    for measure in start_up, host_memory, idle_watcher, many_threads:
        measure(rig, table)


def soak(rig: Rig) -> None:
    """a million short threads and a thousand stalls"""
    table = Table(
        "Soak", threads=9, stalls=6, reported=8, host_KB=8, host_fds=8, watcher_KB=10, watcher_fds=11
    )
    report = rig.scratch / "soak.json"
    threads = rig.scaled(SOAK_THREADS // SOAK_STEPS)
    stalls = max(rig.scaled(SOAK_EPISODES // SOAK_STEPS), 10)
    env = rig.preload(f"stall={SOAK_STALL_MS}ms:json={report}")
    history = []
    with Host([rig.workload("soak"), threads, stalls, SOAK_HOLD_MS], env) as host:
        host.await_ready()
        for step in range(1, SOAK_STEPS + 1):
            print(file=host.stdin, flush=True)
            host.await_ready()
            usage = []
            for pid in host.pid, watcher_of(host.pid):
                usage += [resident_kb(pid), len(os.listdir(f"/proc/{pid}/fd"))]
            table.row(f"{threads * step:,}", stalls * step, count_findings(report), *usage)
            history.append(usage)
    growth = (f"{last / first:.2f}×" for first, last in zip(history[0], history[-1]))
    table.row("growth", "", "", *growth)
    table.row("goal", "", "", *["flat"] * len(history[0]))
