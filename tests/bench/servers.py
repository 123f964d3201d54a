"""Real servers under load on loopback."""

import os
import pwd
import socket
from collections.abc import Callable
from dataclasses import dataclass

from rig import CORES, Command, Environment, Host, Rig, Table
from rig import abba, await_true, goal, output_of, pinned, program

LOOPBACK = "127.0.0.1"
PAGE_ENDING = "</html>"
NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
thread_pool files threads=4;
events {{}}
http {{
    access_log off;
    keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {address}; root .; aio threads=files; }}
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
    configuration.write_text(NGINX_CONFIGURATION.format(address=f"{LOOPBACK}:{port}"))
    return [program("nginx"), "-p", rig.scratch, "-c", configuration, "-e", "stderr"]


SERVERS = [
    Server("memcached", memcached, "set key 0 0 5\r\nvalue\r\nget key\r\n", "END\r\n", 50_000),
    Server("nginx, aio threads", nginx, "GET /page HTTP/1.1\r\nHost: a\r\n\r\n", PAGE_ENDING, 20_000),
]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def requests_per_second(rig: Rig, server: Server, env: Environment) -> float:
    port = free_port()
    client = [rig.workload("client"), rig.scaled(server.requests), port]
    with pinned(CORES[-1:]), Host(server.command(rig, port), env), pinned(CORES[:1]):
        await_true(lambda: is_listening(port), server.name)
        return 1e9 / float(output_of([*client, server.request, server.ending], {}).split()[1])


def compare(rig: Rig, server: Server) -> list[str]:
    rate = abba(
        rig.rounds,
        lambda: requests_per_second(rig, server, {}),
        lambda: requests_per_second(rig, server, rig.preload()),
    )
    change = (rate.ratio - 1) * 100
    return [f"{rate.base:,.0f} /s", f"{change:+.1f} %", goal("-1 %", change >= -1), rate.spread]


def servers(rig: Rig) -> None:
    """throughput of memcached and nginx"""
    table = Table("Requests on loopback", server=18, plain=11, change=8, goal=12, rounds=11)
    for server in SERVERS:
        table.measure(server.name, compare, rig, server)
