"""Servers that wait for one another. The first process is the front, and starts the others.

Usage: chain.py slow-tail | stuck-tail | mutual | file-lock | quick
"""

import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

WORKERS = 3
CLIENTS = 12
table = threading.Lock()


def listen() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=128)


def ask(listener: socket.socket) -> None:
    with socket.create_connection(addresses[listener]) as connection:
        connection.sendall(b"?")
        connection.recv(1)  # waits for the next server


def serve(listener: socket.socket, handle: Callable[[], None]) -> None:
    def answer(connection: socket.socket) -> None:
        with connection:
            connection.recv(1)
            handle()
            connection.sendall(b"!")

    pool = ThreadPoolExecutor(WORKERS, "handlers")
    while True:
        pool.submit(answer, listener.accept()[0])


def start(work: Callable[[], None], *others: socket.socket) -> None:
    """Runs `work` in a process that is no descendant, and that holds none of the `others`."""
    if os.fork():
        os.wait()
        return
    if not os.fork():
        for other in others:
            other.close()
        work()
    os._exit(0)


def look_up() -> None:
    if sys.argv[1] == "stuck-tail":
        with table:
            with table:  # takes its lock again
                return
    time.sleep(60 if sys.argv[1] == "slow-tail" else 0.001)  # the slow tail


def lock_file() -> None:
    with open("shared.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # waits for the file's lock


def keep_asking() -> None:
    while True:
        ask(front)
        time.sleep(0.05)


def make_load() -> None:
    for _ in range(CLIENTS):
        threading.Thread(target=keep_asking).start()
    threading.Event().wait()


def hold_lock() -> None:
    holder = subprocess.Popen(["flock", "shared.lock", "sh", "-c", "echo; exec sleep 600"],
                              stdout=subprocess.PIPE)
    assert holder.stdout
    holder.stdout.readline()


front, middle, tail = listen(), listen(), listen()
addresses = {each: each.getsockname() for each in (front, middle, tail)}
start(lambda: serve(tail, look_up), front, middle)
start(lambda: serve(middle, lambda: ask(front if sys.argv[1] == "mutual" else tail)), front, tail)
if sys.argv[1] == "file-lock":
    hold_lock()
start(make_load, front, middle, tail)
middle.close()
tail.close()
print("ready", flush=True)
serve(front, lock_file if sys.argv[1] == "file-lock" else lambda: ask(middle))
