"""Hosts that are large in one way: many workers, many processes, or much debug information."""

import statistics
import time

from commands import FOUND, attach_to, goal_with_proof, is_proven, look, repeat, settle
from footprint import BULK_TYPES, WATCHING_S, bulky_crowd
from rig import WORKLOADS, Command, Host, Rig, Table, cpu_seconds, goal, output_of, program
from rig import wall_seconds

WORKERS, IDLE_PROCESSES, SERVER_PROCESSES = 1000, 300, 60
SETTLING_S = 40  # until each process has had its first looks
DEBUG_MB, BYTES_A_TYPE = 700, 65


def glib_workers(rig: Rig) -> list[str]:
    with Host([rig.workload("hung_glib"), rig.scaled(WORKERS)], {}) as host:
        settle(host)
        ours, proven = look(rig, attach_to(rig, host), FOUND), is_proven(rig, attach_to(rig, host))
        ratio = look(rig, [program("eu-stack"), "-p", host.pid]).seconds / ours.seconds
    measured = f"{ours.seconds * 1e3:.0f} ms, {ratio:.1f}× as fast"
    return [measured, goal_with_proof("30× eu-stack", ratio >= 30, proven)]


def rust_channel(rig: Rig) -> list[str]:
    hung = rig.scratch / "hung"
    output_of([program("rustc"), "-O", "-g", "-o", hung, WORKLOADS / "hung.rs"], {})
    with Host([hung], {}) as host:
        settle(host)
        command = attach_to(rig, host)
        ms = statistics.median(repeat(rig, lambda: wall_seconds(command, {}, FOUND))) * 1e3
        return [f"{ms:.0f} ms", goal_with_proof("150 ms", ms <= 150, is_proven(rig, command))]


def debug_information(rig: Rig) -> list[str]:
    copies = rig.scaled(DEBUG_MB) * 2**20 // (BULK_TYPES * BYTES_A_TYPE)
    with Host([bulky_crowd(rig, copies), 4, "hung"], {}) as host:
        settle(host)
        seen = look(rig, attach_to(rig, host), FOUND)
    has_lines = "crowd.c:" in (rig.scratch / "look.txt").read_text()
    measured = f"{seen.peak_mb:.0f} MB, in {seen.seconds:.1f} s"
    return [measured, goal("200 MB", seen.peak_mb <= 200 and has_lines)]


def large(rig: Rig) -> None:
    """one look at 1,000 GLib workers, at Rust's channel, and at 700 MB of debug information"""
    table = Table("One look at a demanding host", attach_to=42, measured=22, goal=20)
    table.measure(f"{rig.scaled(WORKERS):,} hung GLib workers", glib_workers, rig)
    table.measure("a hung pool on Rust's `mpsc`", rust_channel, rig)
    name = f"{rig.scaled(DEBUG_MB)} MB of debug information, compressed"
    table.measure(name, debug_information, rig)


def share_of_a_core(rig: Rig, watcher: Host, most_percent: int) -> list[str]:
    period = rig.scaled(2 * WATCHING_S)
    time.sleep(rig.scaled(SETTLING_S))
    before = cpu_seconds(watcher.pid)
    time.sleep(period)
    share = (cpu_seconds(watcher.pid) - before) / period * 100
    return [f"{share:.2f} % of a core", goal(f"{most_percent} %", share <= most_percent)]


def under_run(rig: Rig, family: Command, most_percent: int) -> list[str]:
    with Host([rig.poolwatch, "run", "--", rig.workload("family"), *family], {}) as run:
        run.await_ready()
        return share_of_a_core(rig, run, most_percent)


def followed(rig: Rig, family: Command) -> list[str]:
    with Host([rig.workload("family"), *family], {}) as host:
        settle(host)
        with Host([rig.poolwatch, "attach", "--follow", host.pid], {}) as attach:
            return share_of_a_core(rig, attach, 1)


def healthy(rig: Rig) -> None:
    """the watcher's CPU time beside many healthy processes or threads"""
    table = Table("Watching what is healthy", watching=50, measured=18, goal=12)
    idle, threads, forks = map(rig.scaled, (IDLE_PROCESSES, WORKERS, SERVER_PROCESSES))
    table.measure("`run`, 50 short processes a second", under_run, rig, ["short"], 3)
    table.measure(f"`run`, {idle} idle processes with threads", under_run, rig, ["idle", idle], 1)
    server = "`attach --follow`, a server with"
    table.measure(f"{server} {threads:,} threads", followed, rig, ["threads", threads])
    table.measure(f"{server} {forks} processes", followed, rig, ["server", forks])
