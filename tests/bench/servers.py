"""Real servers under load on loopback."""

import os
import pwd
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rig import CORES, Command, Comparison, Environment, Host, Rig, Table
from rig import abba, await_true, output_of, pinned, program

LOOPBACK = "127.0.0.1"
BURSTS = 6
PAGE_ENDING = "</html>"
NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.{port}.pid;
thread_pool files threads=4;
events {{}}
http {{
    access_log off;
    keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {host}:{port}; root .; aio threads=files; }}
}}
"""


@dataclass(frozen=True)
class Server:
    name: str
    command: Callable[[Rig, int], Command]
    request: str
    ending: str
    requests: int


def memcached(_: Rig, port: int) -> Command:
    user = pwd.getpwuid(os.getuid()).pw_name
    return [program("memcached"), "-l", LOOPBACK, "-p", port, "-U", 0, "-t", 4, "-u", user]


def nginx(rig: Rig, port: int) -> Command:
    (rig.scratch / "page").write_text(f"<html>{'x' * 1000}{PAGE_ENDING}")
    configuration = rig.scratch / "nginx.conf"
    configuration.write_text(NGINX_CONFIGURATION.format(host=LOOPBACK, port=port))
    return [program("nginx"), "-p", rig.scratch, "-c", configuration, "-e", "stderr"]


SERVERS = [
    Server("memcached", memcached, "set key 0 0 5\r\nvalue\r\nget key\r\n", "END\r\n", 3000),
    Server("nginx, aio threads", nginx, "GET /page HTTP/1.1\r\nHost: a\r\n\r\n", PAGE_ENDING, 1000),
]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def serving(rig: Rig, server: Server, env: Environment) -> Iterator[Callable[[], float]]:
    """Gives a function that sends one burst, and returns its requests a second."""
    port = free_port()
    client = [rig.workload("client"), server.requests, port, server.request, server.ending]
    with pinned(CORES[-1:]), Host(server.command(rig, port), env), pinned(CORES[:1]):
        await_true(lambda: is_listening(port), server.name)
        yield lambda: 1e9 / float(output_of(client, {}).split()[1])


def one_round(rig: Rig, server: Server) -> tuple[float, float]:
    """Both servers stay up and take turns at short bursts, so both meet the same machine."""
    with serving(rig, server, {}) as plain, serving(rig, server, rig.preload()) as watched:
        plain(), watched()  # to warm up
        rate = abba(BURSTS, plain, watched)
    return rate.base, rate.base * rate.ratio


def compare(rig: Rig, server: Server) -> list[str]:
    rate = Comparison([one_round(rig, server) for _ in range(rig.rounds * 3)])
    return [f"{rate.base:,.0f} /s", rate.percent, rate.against(-1)]


def servers(rig: Rig) -> None:
    """throughput of memcached and nginx"""
    table = Table("Requests on loopback", server=18, plain=11, change=22, goal=22)
    for server in SERVERS:
        table.measure(server.name, compare, rig, server)
