"""Faults on real libraries, each of which hangs. Usage: libraries.py SHAPE FOLDER"""

import contextlib
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

WORKERS = 3


def anyio_threads():
    import anyio

    def read_sensor():
        time.sleep(50)

    async def main():
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKERS
        async with anyio.create_task_group() as group:
            for _ in range(WORKERS + 4):
                group.start_soon(anyio.to_thread.run_sync, read_sensor)

    anyio.run(main)


def small_engine():
    from sqlalchemy import create_engine, pool

    return create_engine(
        "sqlite://",
        poolclass=pool.QueuePool,
        pool_size=1,
        max_overflow=1,
        pool_timeout=600,
        connect_args={"check_same_thread": False},
    )


def second_connection():
    """Two threads hold a connection and want another. More of them want their first."""
    from sqlalchemy import text
    from sqlalchemy.orm import Session

    engine = small_engine()
    all_lent = threading.Barrier(3)

    def write_audit():
        engine.connect()

    def place_order():
        with Session(engine) as session:
            session.execute(text("select 1"))
            all_lent.wait()
            write_audit()

    def list_orders():
        engine.connect()

    for _ in range(2):
        threading.Thread(target=place_order).start()
    all_lent.wait()
    for _ in range(5):
        threading.Thread(target=list_orders).start()


def lent_to_queue():
    """The requests that hold the connections wait for a thread, as FastAPI's do."""
    import anyio

    engine = small_engine()

    def count_stock():
        engine.connect()

    async def finish_request(connection):
        await anyio.to_thread.run_sync(int)
        connection.close()

    async def main():
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKERS
        connections = [engine.connect(), engine.connect()]
        async with anyio.create_task_group() as group:
            for _ in range(WORKERS):
                group.start_soon(anyio.to_thread.run_sync, count_stock)
            await anyio.wait_all_tasks_blocked()
            while connections:
                group.start_soon(finish_request, connections.pop())

    anyio.run(main)


def file_lock():
    from filelock import FileLock

    workers, barrier = ThreadPoolExecutor(WORKERS), threading.Barrier(WORKERS)
    path = f"{sys.argv[2]}/{time.monotonic_ns()}.lock"

    def fill_cache():
        barrier.wait()
        with FileLock(path):
            workers.submit(int).result()  # holds the file

    for _ in range(WORKERS):
        workers.submit(fill_cache)


def celery_worker():
    import celery
    from kombu.transport.memory import Transport

    def poll(transport, connection, loop):
        def deliver():
            with contextlib.suppress(queue.Empty):
                transport.cycle.get(transport._deliver)

        loop.call_repeatedly(0.02, deliver)

    # The broker in memory is given an event loop, as Redis and RabbitMQ have.
    Transport.implements = Transport.implements.extend(asynchronous=True)
    Transport.register_with_event_loop = poll
    app = celery.Celery(broker="memory://")

    @app.task(name="build_report")
    def build_report():
        time.sleep(50)

    for _ in range(2 * WORKERS):
        build_report.delay()
    app.worker_main(["worker", f"--concurrency={WORKERS}"])


globals()[sys.argv[1]]()
time.sleep(50)
