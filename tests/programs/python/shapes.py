"""Ways to use pools of threads, faulty and healthy. Usage: shapes.py SHAPE [WORKERS]

A faulty shape hangs. Unless it says otherwise, its main thread stays alive and could wake anybody,
so that only what the workers wait for can show a deadlock.
"""

import asyncio
import collections
import concurrent.futures as futures
import ctypes
import multiprocessing
import multiprocessing.pool
import os
import queue
import socket
import sys
import threading
import time

WORKERS = int(sys.argv[2]) if len(sys.argv) > 2 else 3
HOLD = float(os.environ.get("HOLD", 1.5))  # how long a healthy shape lasts
FOREVER = 50  # but short enough to count as a wait that ends

pool = futures.ThreadPoolExecutor(WORKERS, thread_name_prefix="render")
other = futures.ThreadPoolExecutor(WORKERS, thread_name_prefix="störe-倉")
stopping = threading.Event()
SHAPES = {}


def shape(function):
    SHAPES[function.__name__.replace("_", "-")] = function
    return function


def leaf(*_):
    return 1


def fill(task, executor=pool, barrier=None):
    """Runs `task` on every worker at once."""
    barrier = barrier or threading.Barrier(WORKERS)

    def when_all_have_started():
        barrier.wait()
        return task()

    return [executor.submit(when_all_have_started) for _ in range(WORKERS)]


def backlog(count=5):
    return [pool.submit(leaf) for _ in range(count)]


def stay():
    time.sleep(FOREVER)
    os._exit(1)


def hangs(task):
    SHAPES[task.__name__.replace("_", "-")] = lambda: (fill(task), stay())
    return task


@hangs
def result():
    return pool.submit(leaf).result()  # awaits a result


@hangs
def exception():
    return pool.submit(leaf).exception(timeout=600)


@hangs
def all_of_several():
    futures.wait(backlog(3) + [other.submit(time.sleep, FOREVER)])


@hangs
def wait_first():
    futures.wait(backlog(3), return_when=futures.FIRST_COMPLETED)


@hangs
def as_completed():
    return [future.result() for future in futures.as_completed(backlog(2))]


@hangs
def nested_map():
    return list(pool.map(leaf, range(4)))


@hangs
def retry():
    future = pool.submit(leaf)
    while True:
        try:
            return future.result(timeout=0.02)
        except TimeoutError:
            pass


@hangs
def poll():
    children = backlog(2)
    while not all(child.done() for child in children):
        time.sleep(0.01)


@hangs
def event():
    done = threading.Event()
    pool.submit(lambda: done.set())
    done.wait()


@hangs
def reply_queue():
    replies = queue.Queue()
    pool.submit(replies.put, 1)
    replies.get()


@hangs
def simple_queue():
    replies = queue.SimpleQueue()
    pool.submit(leaf, {"reply_to": replies})
    replies.get()


@hangs
def promise():
    promised = futures.Future()
    pool.submit(promised.set_result, 1)
    promised.result()


@hangs
def helper_thread():
    thread = threading.Thread(target=result)
    thread.start()
    thread.join()


def behind(lock):
    def refresh_cache():
        with lock:
            return pool.submit(leaf).result()

    fill(refresh_cache)
    stay()


SHAPES["lock"] = lambda: behind(threading.Lock())
SHAPES["rlock"] = lambda: behind(threading.RLock())


@shape
def two_pools():
    barrier = threading.Barrier(2 * WORKERS)
    fill(lambda: other.submit(leaf).result(), pool, barrier)
    fill(result, other, barrier)
    stay()


@shape
def ring():
    """Nothing is queued: each task waits for the one that runs beside it."""
    barrier = threading.Barrier(WORKERS + 1)

    def wait_for_neighbour(number):
        barrier.wait()
        return tasks[number - 1].result()

    tasks = [pool.submit(wait_for_neighbour, number) for number in range(WORKERS)]
    barrier.wait()
    stay()


@shape
def long_queue():
    barrier = threading.Barrier(WORKERS + 1)
    fill(result, barrier=barrier)
    backlog(20000)
    barrier.wait()
    stay()


@shape
def own_socket():
    listener = socket.create_server(("127.0.0.1", 0))
    barrier = threading.Barrier(WORKERS)

    def serve(connection):
        barrier.wait()
        with socket.create_connection(listener.getsockname()) as inner:
            connection.sendall(inner.recv(1))

    clients = [socket.create_connection(listener.getsockname()) for _ in range(WORKERS)]
    while clients:
        pool.submit(serve, listener.accept()[0])


@shape
def consumers_first():
    """The main thread waits too, which is all that shows the deadlock."""
    inbox = queue.Queue()

    def consume():
        inbox.get()

    fill(consume)
    futures.wait([pool.submit(inbox.put, number) for number in range(WORKERS)])


def through_the_loop(coroutine):
    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(pool)
        barrier = threading.Barrier(WORKERS)

        def call_back_into_loop():
            barrier.wait()
            return asyncio.run_coroutine_threadsafe(coroutine(), loop).result()

        await asyncio.gather(*(asyncio.to_thread(call_back_into_loop) for _ in range(WORKERS)))

    asyncio.run(main())


async def look_up():
    return await asyncio.to_thread(leaf)


async def look_up_several():
    return await asyncio.gather(look_up(), asyncio.sleep(0), asyncio.create_task(look_up()))


async def look_up_in_time():
    async with asyncio.timeout(FOREVER):
        return await look_up()


SHAPES["to-thread"] = lambda: through_the_loop(look_up)
SHAPES["gather"] = lambda: through_the_loop(look_up_several)


@hangs
def own_loop():
    async def look_up_in_pool():
        return await asyncio.get_running_loop().run_in_executor(pool, leaf)

    asyncio.run(look_up_in_pool())


class Printer(threading.Thread):
    """A program's own worker. Its loop puts into one queue as well as taking from another."""

    def __init__(self, inbox, outbox):
        super().__init__(name=f"printer-{threading.active_count()}", daemon=True)
        self.outbox, self.inbox = outbox, inbox
        self.start()

    def run(self):
        while True:
            job = self.inbox.get()
            self.outbox.put(job())


def start_printers():
    inbox, outbox = queue.Queue(), queue.Queue()
    for _ in range(WORKERS):
        Printer(inbox, outbox)
    return inbox


@shape
def own_workers():
    inbox, barrier = start_printers(), threading.Barrier(WORKERS)

    def print_cover():
        barrier.wait()
        printed = threading.Event()
        inbox.put(printed.set)
        printed.wait()

    for _ in range(WORKERS):
        inbox.put(print_cover)
    stay()


@shape
def thread_pool():
    threads, barrier = multiprocessing.pool.ThreadPool(WORKERS), threading.Barrier(WORKERS)

    def apply_inside(_):
        barrier.wait()
        return threads.apply(leaf)

    threads.map_async(apply_inside, range(WORKERS), 1)
    stay()


@shape
def loop_awaits_itself():
    async def ask_own_loop():
        return asyncio.run_coroutine_threadsafe(look_up(), asyncio.get_running_loop()).result()

    threading.Thread(target=asyncio.run, args=[ask_own_loop()]).start()
    stay()


@shape
def loop_and_pool():
    """The coroutine has started by the time that its loop begins to wait for the pool."""

    async def main():
        loop, started = asyncio.get_running_loop(), asyncio.Semaphore(0)

        async def pause():
            started.release()
            await asyncio.sleep(0.05)

        fill(lambda: asyncio.run_coroutine_threadsafe(pause(), loop).result())
        for _ in range(WORKERS):
            await started.acquire()
        pool.submit(leaf).result()

    threading.Thread(target=asyncio.run, args=[main()]).start()
    stay()


@shape
def second_permit():
    """There are threads to spare, and nothing is queued."""
    permits, barrier = threading.BoundedSemaphore(WORKERS - 1), threading.Barrier(WORKERS - 1)

    def take_two():
        with permits:
            barrier.wait()
            with permits:  # wants a second permit
                pass

    for _ in range(WORKERS - 1):
        threading.Thread(target=take_two).start()
    stay()


@shape
def lock_cycle():
    barrier = threading.Barrier(2)

    def transfer(first, second):
        with first:
            barrier.wait()
            with second:
                pass

    locks = [threading.Lock(), threading.Lock()]
    threading.Thread(target=transfer, args=locks).start()
    threading.Thread(target=transfer, args=locks[::-1]).start()
    stay()


@shape
def importing():
    """A module waits for the pool while it is imported, and the workers want to import it."""
    sys.dont_write_bytecode = True
    sys.path.append(os.path.dirname(__file__))
    threading.Thread(target=__import__, args=["waits_on_import"]).start()
    stay()


@hangs
def deep_stack(depth=6000):
    sys.setrecursionlimit(10000)
    return deep_stack(depth - 1) if depth else pool.submit(leaf).result()


# Starvation: the waits may yet end.

SHAPES["async-timeout"] = lambda: through_the_loop(look_up_in_time)


def starves(task):
    SHAPES[task.__name__.replace("_", "-")] = lambda: (fill(task), backlog(), stay())
    return task


@starves
def nap():
    time.sleep(FOREVER)  # sleeps


@starves
def silent_socket():
    near, far = socket.socketpair()
    near.recv(1)


@starves
def slow_other_pool():
    other.submit(time.sleep, FOREVER).result()


@starves
def fire_and_forget():
    child = pool.submit(leaf)
    time.sleep(FOREVER)


@starves
def sleep_loop():
    while not stopping.is_set():
        time.sleep(0.05)


@starves
def flag_retry():
    while not stopping.wait(0.02):
        pass


@hangs
def timed_result():
    pool.submit(leaf).result(timeout=FOREVER)


@hangs
def first_of_mixed():
    timer = other.submit(time.sleep, FOREVER)
    futures.wait([timer, pool.submit(leaf)], return_when=futures.FIRST_COMPLETED)


@shape
def gate():
    opened = threading.Event()

    def pass_gate():
        opened.wait()

    for _ in range(WORKERS + 5):
        pool.submit(pass_gate)
    stay()


@shape
def default_executor():
    async def main():
        await asyncio.gather(*(asyncio.to_thread(nap) for _ in range(40)))

    asyncio.run(main())


@shape
def shared_semaphore():
    """Every thread waits, but another process could release the semaphore."""
    permits = multiprocessing.Semaphore(0)

    def await_other_process():
        permits.acquire()

    futures.wait(fill(await_other_process) + backlog())


@shape
def other_port():
    """The queued connections are not the ones that the workers wait for."""
    listener, mute = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))

    def forward(connection):
        with socket.create_connection(mute.getsockname()) as backend:
            connection.sendall(backend.recv(1))

    clients = [socket.create_connection(listener.getsockname()) for _ in range(WORKERS + 2)]
    for _ in clients:
        pool.submit(forward, listener.accept()[0])
    stay()


@shape
def deque_workers():
    jobs, arrived = collections.deque([nap] * (WORKERS + 3)), threading.Condition()

    def serve():
        while True:
            with arrived:
                while not jobs:
                    arrived.wait()
                job = jobs.popleft()
            job()

    for _ in range(WORKERS):
        threading.Thread(target=serve).start()
    stay()


@shape
def blocked_loop():
    async def load_settings():
        time.sleep(FOREVER)

    async def main():
        await asyncio.gather(load_settings(), look_up())

    threading.Thread(target=asyncio.run, args=[main()]).start()
    stay()


@shape
def forked_unawares():
    """As uWSGI does, it forks without telling the interpreter."""
    child = ctypes.PyDLL(None).fork()
    if child:
        print(f"child {child}.", flush=True)
        stay()
    stopping.wait(FOREVER)


# A hazard.


@shape
def spare_worker():
    def await_sibling():
        return pool.submit(time.sleep, HOLD).result()

    pool.submit(await_sibling).result()
    stay()


# Healthy.


def until_hold_is_over(step):
    deadline = time.monotonic() + HOLD

    def task():
        while time.monotonic() < deadline:
            step()

    futures.wait([pool.submit(task) for _ in range(3 * WORKERS)])


SHAPES["busy"] = lambda: until_hold_is_over(leaf)
SHAPES["steps-elsewhere"] = lambda: until_hold_is_over(
    lambda: other.submit(time.sleep, 0.02).result(timeout=5)
)


@shape
def sleeping_steps():
    def task():
        for step in range(int(HOLD / 0.02)):
            time.sleep(0.02)

    futures.wait(fill(task) + backlog())


@shape
def quick_replies():
    def step():
        replied = threading.Event()
        threading.Timer(0.01, replied.set).start()
        replied.wait(timeout=5)

    until_hold_is_over(step)


@shape
def taking_turns():
    lock = threading.Lock()

    def step():
        with lock:
            time.sleep(0.005)

    until_hold_is_over(step)


@shape
def short_sleeps():
    list(pool.map(time.sleep, [0.02] * int(WORKERS * HOLD / 0.02)))


@shape
def short_lived_pools():
    deadline = time.monotonic() + HOLD
    while time.monotonic() < deadline:
        with futures.ThreadPoolExecutor(WORKERS) as executor:
            executor.map(time.sleep, [0.01] * 3 * WORKERS)


@shape
def idle():
    fill(leaf)
    time.sleep(HOLD)


@shape
def cancelled():
    fill(lambda: time.sleep(HOLD))
    for future in backlog():
        future.cancel()
    pool.shutdown()


@shape
def consumers():
    inbox = queue.Queue()
    fill(inbox.get)
    time.sleep(HOLD)
    for number in range(WORKERS):
        inbox.put(number)


@shape
def fed_consumers():
    inbox = queue.Queue()
    fill(lambda: list(iter(lambda: inbox.get(timeout=5), None)))
    backlog()
    for number in range(int(HOLD / 0.02)):
        inbox.put(number)
        time.sleep(0.02)
    for _ in range(WORKERS):
        inbox.put(None)


@shape
def two_stages():
    futures.wait(fill(lambda: other.submit(time.sleep, HOLD).result()))


@shape
def same_short_jobs():
    inbox = start_printers()

    def job():
        time.sleep(0.02)

    for _ in range(int(WORKERS * HOLD / 0.02)):
        inbox.put(job)
    time.sleep(HOLD)


@shape
def spare_connections():
    """What is in this queue is free for the taking, and no work that waits."""
    spare = queue.Queue()
    for number in range(5):
        spare.put(number)
    fill(leaf)
    for _ in range(1):
        connection = spare.get()
        time.sleep(HOLD)
        spare.put(connection)


@shape
def batches():
    events, flushed = queue.Queue(), threading.Event()

    def flush_now_and_then():
        while True:
            while not events.empty():
                events.get_nowait()
            flushed.set()
            stopping.wait(FOREVER)

    threading.Thread(target=flush_now_and_then, daemon=True).start()
    flushed.wait()
    events.put("started")
    time.sleep(HOLD)


@shape
def steps_in_an_object():
    class Download:
        parts = 0

        def run(self):
            while time.monotonic() < end:
                self.parts += 1
                time.sleep(0.05)

    end = time.monotonic() + HOLD
    futures.wait([pool.submit(Download().run) for _ in range(2 * WORKERS)])


@shape
def awaits_a_signal():
    signal = threading.Semaphore(0)
    pool.submit(leaf)
    for _ in range(WORKERS):
        threading.Thread(target=lambda: signal.acquire(), daemon=True).start()
    time.sleep(HOLD)


@shape
def first_result_only():
    results = queue.Queue()
    futures.wait(fill(lambda: results.put(1)))
    results.get()
    time.sleep(HOLD)


@shape
def lone_coroutine():
    async def main():
        time.sleep(HOLD)

    asyncio.run(main())


def await_reply(_):
    ours, theirs = socket.socketpair()
    ours.settimeout(FOREVER)
    return ours.recv(1), theirs


@shape
def process_map():
    multiprocessing.Pool(WORKERS).map(await_reply, range(WORKERS + 5), chunksize=1)


@shape
def process_imap():
    list(multiprocessing.Pool(WORKERS).imap_unordered(await_reply, range(WORKERS + 5)))


@shape
def process_executor():
    list(futures.ProcessPoolExecutor(WORKERS).map(await_reply, range(WORKERS + 5)))


@shape
def process_sleepers():
    pool = multiprocessing.Pool(WORKERS)
    pool.map(time.sleep, [3600] * (WORKERS + 5), chunksize=1)


def compute_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def compute_in_a_child(seconds):
    if not os.fork():
        compute_for(seconds)
        os._exit(0)
    os.wait()


def map_in_processes(task, seconds):
    with multiprocessing.Pool(WORKERS) as processes:
        processes.map(task, [seconds] * int(WORKERS * HOLD / seconds), chunksize=1)


@shape
def lost_jobs():
    """A job whose worker dies is never taken out of the pool's table."""
    with multiprocessing.Pool(WORKERS) as processes:
        for _ in range(3 * WORKERS):
            processes.apply_async(os._exit, [1])
        processes.apply(leaf)
        time.sleep(HOLD)


SHAPES["computing-processes"] = lambda: map_in_processes(compute_for, HOLD / 2)
SHAPES["computing-grandchildren"] = lambda: map_in_processes(compute_in_a_child, HOLD / 2)
SHAPES["napping-processes"] = lambda: map_in_processes(time.sleep, 0.05)
SHAPES["async-timer"] = lambda: through_the_loop(lambda: asyncio.sleep(HOLD))

print("started", flush=True)
SHAPES[sys.argv[1]]()
