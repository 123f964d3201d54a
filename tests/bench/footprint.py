"""Start-up, memory, the watcher's own cost, and whether any of it grows."""

import os
import time
from pathlib import Path

from rig import WORKLOADS, Environment, Host, Rig, Table, abba, await_true, cpu_seconds, findings
from rig import goal, kilobytes, output_of, program, reap_watchers, resident_kb, wall_seconds
from rig import watcher_of

IDLE_THREADS, MANY_THREADS = 1000, 10_000
SETTLING_S, WATCHING_S = 3, 8
PROCESSES = 20
BULK_TYPES, BULK_COPIES = 5000, 50
SOAK_THREADS, SOAK_EPISODES, SOAK_STEPS = 1_000_000, 1000, 10
SOAK_STALL_MS, SOAK_HOLD_MS = 50, 400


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


def watcher_cost(rig: Rig, table: Table, state: str, most_percent: float) -> None:
    with Host([rig.workload("crowd"), IDLE_THREADS, state], rig.preload()) as host:
        host.await_ready()
        pid, period = watcher_of(host.pid), rig.scaled(WATCHING_S)
        time.sleep(rig.scaled(SETTLING_S))
        before = cpu_seconds(pid)
        time.sleep(period)
        share = (cpu_seconds(pid) - before) / period * 100
        peak_mb = kilobytes(pid, "status", "VmHWM") / 1024
    name = f"{IDLE_THREADS:,} workers, {'idle' if state == 'idle' else '50 tasks a second'}"
    cpu_goal = goal(f"{most_percent} %", share <= most_percent)
    table.row(f"{name}: CPU", f"{share:.2f} % of a core", cpu_goal)
    table.row(f"{name}: peak memory", f"{peak_mb:.1f} MB", goal("16 MB", peak_mb <= 16))


def bulky_crowd(rig: Rig, copies: int = BULK_COPIES) -> Path:
    """The workload with the debug information of a large program, compressed."""
    source, bulk, crowd = (rig.scratch / name for name in ("bulk.c", "bulk.o", "crowd"))
    types = (f"struct t{n} {{ long a, b, c, d, e; }};\n" for n in range(BULK_TYPES))
    source.write_text("".join(types))
    compiler = [program("cc"), "-g", "-O2", "-pthread"]
    output_of([*compiler, "-fno-eliminate-unused-debug-types", "-c", source, "-o", bulk], {})
    sources = (WORKLOADS / name for name in ("crowd.c", "plain_pool.c", "workload.c"))
    output_of([*compiler, "-gz", *sources, *[bulk] * copies, "-o", crowd], {})
    return crowd


def many_processes(rig: Rig, table: Table) -> None:
    crowd = bulky_crowd(rig)

    def private_mb(processes: int) -> float:
        report = rig.scratch / f"{processes}.json"
        script = f'exec 3<&0; for _ in $(seq {processes}); do "$0" 4 hung <&3 & done; wait'
        with Host([rig.poolwatch, "run", "--json", report, "--", "sh", "-c", script, crowd], {}) as run:
            await_true(lambda: len({each["pid"] for each in findings(report)}) == processes, "reports")
            megabytes = kilobytes(run.pid, "status", "RssAnon") / 1024
            run.stdin.close()
            run.wait()
        return megabytes

    one, many = private_mb(1), private_mb(PROCESSES)
    measured = f"{many:.0f} MB, {many / one:.2f}× one"
    table.row(f"{PROCESSES} hung processes of one binary: memory", measured, goal("2×", many <= 2 * one))


def many_threads(rig: Rig, table: Table) -> None:
    report, threads = rig.scratch / "crowd.json", rig.scaled(MANY_THREADS)
    with Host([rig.workload("crowd"), threads, "hung"], rig.preload(f"json={report}")) as host:
        host.await_ready()
        began = time.monotonic()
        await_true(lambda: len(findings(report)) > 0, "the finding")
        seconds = time.monotonic() - began
        peak_mb = kilobytes(watcher_of(host.pid), "status", "VmHWM") / 1024
    table.row(f"{threads:,} hung workers: the report", f"after {seconds:.1f} s, in {peak_mb:.0f} MB")


def footprint(rig: Rig) -> None:
    """the host's start-up and memory"""
    table = Table("The host's footprint", figure=30, measured=18, goal=15)
    start_up(rig, table)
    host_memory(rig, table)


def watcher(rig: Rig) -> None:
    """the watcher's own CPU time and memory"""
    table = Table("The watcher", watching=45, measured=22, goal=13)
    watcher_cost(rig, table, "idle", 0.5)
    watcher_cost(rig, table, "quiet", 1)
    many_processes(rig, table)
    many_threads(rig, table)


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
            table.row(f"{threads * step:,}", stalls * step, len(findings(report)), *usage)
            history.append(usage)
    growth = (f"{last / first:.2f}×" for first, last in zip(history[0], history[-1]))
    table.row("growth", "", "", *growth)
    table.row("goal", "", "", *["flat"] * len(history[0]))
