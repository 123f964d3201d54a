"""Runs `scan --follow` beside healthy services that start and stop, and then stages incidents.

It passes if the agent is silent and flat in memory, and then reports each incident once, with its
recovery. It needs root, and runs in PID and network namespaces of its own.
"""

import argparse
import json
import os
import random
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from rig import await_true, cpu_seconds, resident_kb  # noqa: E402

LOOPBACK = "127.0.0.1"
LIFE_S = (60, 240)  # of a service, from its start to its stop
ANSWER_S = [0] * 10 + [0.02] * 20 + [0.05] * 10 + [0.3] * 9 + [1.5]
INCIDENT_S = 15
RECOVERY_S = 15  # allowed for the line that says so
# From the second quarter of the run to the last. Memory swings with the number of processes that
# the agent looks at, so the least of each quarter is compared, which a leak would raise.
MOST_GROWTH_KB = 2048
NGINX = """
daemon off; pid nginx.pid; worker_processes 2; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen 127.0.0.1:7000; location / { proxy_pass http://127.0.0.1:7001; } }
}
"""
POD = """ip link set lo up; redis-server --save '' & sleep 1
redis-cli blpop never 0 & exec redis-cli -r -1 -i 1 incr visits"""
CRON = "while sleep 5; do ls /usr | sort | wc -l; done"


@dataclass
class Service:
    name: str
    command: list[str]
    port: int = 0  # at which its clients call, perhaps through nginx
    culprit: str = ""  # if an incident is staged in it
    ends_at: float = 0

    def start(self) -> None:
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(
            self.command, stdout=quiet, stderr=quiet, start_new_session=True
        )
        self.ends_at = time.monotonic() + random.uniform(*LIFE_S)

    def stop(self) -> None:
        if self.process.poll() is not None:
            sys.exit(f"{self.name} ended by itself")
        os.killpg(self.process.pid, signal.SIGTERM)
        self.process.wait()


def prepare() -> list[Service]:
    Path("nginx.conf").write_text(NGINX)
    for command in (
        ["cc", "-O2", "-g", "-pthread", "-o", "jobs", HERE / "../../programs/agent/jobs.c"],
        ["go", "build", "-o", "shop", HERE / "shop.go"],
        ["javac", "-d", ".", HERE / "Shop.java"],
    ):
        subprocess.run(command, check=True)
    return [
        Service("nginx", ["nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr"]),
        Service("Python behind nginx", [sys.executable, f"{HERE}/shop.py", "7001"], 7000, "answer"),
        Service("Node", ["node", f"{HERE}/shop.js", "7002"], 7002, "answer"),
        Service("Go", ["./shop", "7003"], 7003, "answer"),
        Service("Java", ["java", "-XX:TieredStopAtLevel=1", "Shop", "7004"], 7004, "answer"),
        Service("C, no client", ["./jobs"], 0, "audit"),
        Service("C, no client, busy", ["./jobs", "busy"], 0, "audit"),
        Service("a shell's loop", ["sh", "-c", CRON]),
        *(Service("Redis in a pod", ["unshare", "--net", "sh", "-c", POD]) for _ in range(3)),
    ]


def request(port: int, seconds: float) -> socket.socket:
    client = socket.create_connection((LOOPBACK, port))
    client.sendall(f"GET /{seconds} HTTP/1.0\r\n\r\n".encode())
    return client


def visit(port: int) -> None:
    while True:
        try:
            with request(port, random.choice(ANSWER_S)) as client:
                client.recv(4096)
        except OSError:
            pass  # the service is being restarted
        time.sleep(random.uniform(0.1, 0.9))


def reports() -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path("findings.json").read_text().split("\n")[:-1]]


def verdict(passed: bool, text: str) -> bool:
    print(f"{'ok    ' if passed else 'FAILED'} {text}", flush=True)
    return passed


def stay_healthy(agent: int, services: list[Service], seconds: float) -> list[bool]:
    began, restarts, memory = time.monotonic(), 0, []
    with open("samples.txt", "w", buffering=1) as samples:
        while (now := time.monotonic()) < began + seconds:
            for service in services:
                if service.ends_at < now:
                    service.stop()
                    service.start()
                    restarts += 1
            memory.append(resident_kb(agent))
            files = len(os.listdir(f"/proc/{agent}/fd"))
            cpu = cpu_seconds(agent)
            print(f"{now - began:.0f} s {memory[-1]} KB {files} files {cpu:.2f} s", file=samples)
            time.sleep(5)
    quarter = len(memory) // 4
    early, late = (min(memory[n * quarter : (n + 1) * quarter]) for n in (1, 3))
    print(f"{seconds / 60:.0f} minutes, {restarts} restarts, {100 * cpu / seconds:.2f}% of a core")
    return [
        verdict(not reports() and not Path("agent.txt").read_text(), f"{len(reports())} reports"),
        verdict(
            late - early <= MOST_GROWTH_KB,
            f"{early} KB at least in the second quarter, and {late} in the last; "
            f"in all {statistics.median(memory):.0f} as a rule, and {max(memory)} at most",
        ),
    ]


def stage_incident(service: Service) -> bool:
    known, began, clients = len(reports()), time.monotonic(), []
    if service.port:
        slow = 1 if service.name == "Node" else 4  # the workers that it has
        clients = [request(service.port, INCIDENT_S) for _ in range(slow)]
        time.sleep(0.1)
        clients += [request(service.port, 0) for _ in range(6)]
    else:
        service.process.send_signal(signal.SIGUSR1)
    while len(reports()) == known and time.monotonic() < began + INCIDENT_S:
        time.sleep(0.1)
    delay = time.monotonic() - began
    time.sleep(max(INCIDENT_S - delay, 0))
    if not service.port:
        service.process.send_signal(signal.SIGUSR1)
    for client in clients:
        with client:
            client.recv(4096)
    time.sleep(RECOVERY_S)

    lines = reports()[known:]
    kinds = [line["kind"] for line in lines]
    passed = (
        kinds == ["starvation", "recovery"]
        and lines[0]["fingerprint"] == lines[1]["fingerprint"]
        and service.culprit in (lines[0].get("culprit") or {}).get("function", "")
    )
    return verdict(passed, f"{service.name}: {kinds}, the first after {delay:.1f} s")


def soak(minutes: float) -> bool:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    services = prepare()
    Path("findings.json").write_text("")
    with open("agent.txt", "w") as text:
        command = "./poolwatch scan --follow --json=findings.json --metrics=agent.prom".split()
        agent = subprocess.Popen(command, stdout=text, stderr=text)
    await_true(Path("agent.prom").exists, "the agent")
    for service in services:
        service.start()
        if service.port:
            threading.Thread(target=visit, args=[service.port], daemon=True).start()
    results = stay_healthy(agent.pid, services, 60 * minutes)
    time.sleep(10)  # for the last that was restarted
    results += [stage_incident(service) for service in services if service.culprit]
    is_open = "\npoolwatch_finding{" in Path("agent.prom").read_text()
    results.append(verdict(agent.poll() is None and not is_open, "it runs, with no finding open"))
    return verdict(all(results), "in all")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 tests/bench/agent_soak", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for the reports and the samples")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--minutes", type=float, default=60, help="before the incidents")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        own = ["unshare", "--pid", "--net", "--fork", "--mount-proc", "--kill-child", "tini", "--"]
        os.execvp(own[0], [*own, sys.executable, *sys.argv, "--inside"])
    options.folder.mkdir()
    shutil.copy(options.build / "bin/poolwatch", options.folder)
    os.chdir(options.folder)
    sys.exit(0 if soak(options.minutes) else 1)


main()
