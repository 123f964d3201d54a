"""shop.py PORT: answers GET /SECONDS after that long, with a pool of four workers."""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def answer(client: socket.socket) -> None:
    with client:
        time.sleep(float(client.recv(4096).split()[1][1:]))
        client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")


pool = ThreadPoolExecutor(4)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    pool.submit(answer, listener.accept()[0])
