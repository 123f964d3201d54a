"""Every worker waits for a task queued behind it."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

WORKERS = 8
pool = ThreadPoolExecutor(WORKERS)
all_taken = threading.Barrier(WORKERS + 1)


def render_page() -> int:
    all_taken.wait()
    return pool.submit(int).result()


for _ in range(WORKERS):
    pool.submit(render_page)
all_taken.wait()
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
