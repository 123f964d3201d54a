"""A pool with three times the work that it can do. It answers each line of input with the tasks
served and the milliseconds lost to pauses, as a thread that wakes each millisecond sees them."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

WORKERS, TASK_S, TICK_S = 32, 0.1, 0.001
served, paused_s = 0, 0.0


def handle() -> None:
    global served
    time.sleep(TASK_S)
    served += 1


def submit_for_ever(pool: ThreadPoolExecutor) -> None:
    global paused_s
    while True:
        pool.submit(handle)
        before = time.monotonic()
        time.sleep(TICK_S)
        late = time.monotonic() - before - TICK_S
        paused_s += late if late > TICK_S else 0


threading.Thread(target=submit_for_ever, args=[ThreadPoolExecutor(WORKERS)]).start()
while served < WORKERS:
    time.sleep(TICK_S)
print("ready", flush=True)
for _ in sys.stdin:
    print(served, paused_s * 1000, flush=True)
os._exit(0)
