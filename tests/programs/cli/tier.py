"""tier.py jobs|server [PEER]: one tier of a service, with two workers.

A server's workers pass each request on to PEER, or else never answer it. Whoever has a PEER also
starts some requests of its own.
"""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

PORT = 9000
role, peer = sys.argv[1], sys.argv[2:]


def connect():
    while True:
        try:
            return socket.create_connection((peer[0], PORT))
        except OSError:
            time.sleep(0.05)


def call_peer(_client):
    with connect() as connection:
        connection.send(b"?")
        connection.recv(1)


def look_up(_client):
    time.sleep(3600)


pool = ThreadPoolExecutor(2)
listener = socket.create_server(("", PORT))
if peer:
    connect().close()
    for _ in range(6):
        pool.submit(call_peer, None)
while role == "server":
    pool.submit(call_peer if peer else look_up, listener.accept()[0])
time.sleep(3600)
