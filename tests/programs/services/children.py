"""children.py MODE: a program that waits for its child, which waits too."""

import multiprocessing
import os
import subprocess
import sys
import threading


def unread_pipe():
    child = subprocess.Popen(["head", "-c", "1M", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # does not read the pipe


def unread_queue():
    queue = multiprocessing.Queue()
    child = multiprocessing.get_context("fork").Process(target=queue.put, args=("x" * 1000000,))
    child.start()
    child.join()  # does not read the queue


def fork_while_held():
    lock = threading.Lock()
    lock.acquire()
    if not os.fork():
        lock.acquire()  # nobody here will release it
    os.wait()


def idle_helper():
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    threading.Thread(target=child.stdout.read, daemon=True).start()
    threading.Event().wait()


globals()[sys.argv[1]]()
