"""Measures poolwatch against its goals. The method is in docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

import commands
import footprint
import manual
import overhead
import saturated
import scale
import servers
from rig import Rig, Table, adopt_watchers

SECTIONS = {
    "pinned": overhead.one_core,
    "unpinned": overhead.all_cores,
    "servers": servers.servers,
    "footprint": footprint.footprint,
    "watcher": footprint.watcher,
    "healthy": scale.healthy,
    "proof": commands.proof,
    "check": commands.check,
    "attach": commands.attach,
    "large": scale.large,
    "dry-run": commands.dry_run,
    "runtimes": commands.runtimes,
    "saturated": saturated.saturated,
    "soak": footprint.soak,
}


def main() -> None:
    listing = "".join(f"\n  {name:11} {run.__doc__}" for name, run in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"sections:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="all, by default")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--rounds", type=int, default=7, help="scales every count of rounds (default 7)")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--quick", action="store_true", help="only see that it works")
    purpose.add_argument("--record", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")

    adopt_watchers()
    rounds = 1 if options.quick else max(options.rounds, 1)
    for name in options.sections or SECTIONS:
        with tempfile.TemporaryDirectory(prefix="poolwatch-bench-") as scratch:
            SECTIONS[name](Rig(options.build.resolve(), Path(scratch), rounds, options.quick))
    if options.record:
        manual.record(Table.printed, keep_others=bool(options.sections))


main()
