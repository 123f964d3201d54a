"""Keeps the tables in docs/performance.md."""

import re
from pathlib import Path

from rig import CORES, Table, output_of

PAGE = Path(__file__).parents[2] / "docs/performance.md"
RESULTS = "\n## Results\n"


def machine() -> str:
    cpu = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    libc = output_of(["getconf", "GNU_LIBC_VERSION"], {}).strip()
    kernel = re.findall(r"\d+\.\d+", output_of(["uname", "-r"], {}))[0]
    return f"Measured on {len(CORES)} cores of {cpu}, with Linux {kernel} and {libc}."


def record(tables: list[Table], keep_others: bool) -> None:
    method, _, results = PAGE.read_text().partition(RESULTS)
    old = (part.partition("\n\n") for part in results.split("\n### ")[1:] if keep_others)
    bodies = {title: body for title, _, body in old} | {each.title: each.text for each in tables}
    parts = (f"\n### {title}\n\n{body}" for title, body in bodies.items())
    PAGE.write_text(f"{method}{RESULTS}\n{machine()}\n{''.join(parts)}")
