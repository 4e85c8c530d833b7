#!/usr/bin/env python3
"""Counts the instructions that a request takes outside the kernel, with callgrind, and fails if they have grown.

Load on the machine does not change the count, so it shows steps that are too small to time.
"""

import argparse
import http.client
import platform
import re
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import servers
import workloads
from servers import Server

# Each is a tenth above what was counted, since compilers differ. Other processors have other counts, and no limits.
LIMITS = {"bid": 27_000, "bid-full": 34_700, "get": 9_000, "script": 14_800}
HAS_LIMITS = platform.machine() == "x86_64"
CONNECTIONS = 64
BATCHES = 30
ATTEMPTS = 10
# Valgrind is slow, and a bid that is late does less.
TMAX_MS = 5000


def send_batches(server: Server, connections: list[socket.socket], load: workloads.Workload) -> Counter[int]:
    """Counts the answers by status. The server is stopped while a batch is sent, so that it always finds a whole one."""
    statuses: Counter[int] = Counter()
    exchanges = cycle(load.exchanges)
    for _ in range(BATCHES):
        server.process.send_signal(signal.SIGSTOP)
        for connection, exchange in zip(connections, islice(exchanges, len(connections))):
            connection.sendall(exchange.encode())
        server.process.send_signal(signal.SIGCONT)
        for connection in connections:
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                response.read()
                statuses[response.status] += 1
    return statuses


def total(profiles: list[Path]) -> int:
    """Each file is a thread's. Those that ran SQLite are left out, since their work depends on time."""
    texts = [profile.read_text() for profile in profiles]
    return sum(int(re.findall(r"^summary: (\d+)", text, re.MULTILINE)[0]) for text in texts if "sqlite3" not in text)


def count(dist: Path, name: str, load: workloads.Workload, keep_in: Path | None) -> int:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = keep_in or scratch
        callgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--fair-sched=yes"]
        callgrind += ["--separate-threads=yes", f"--callgrind-out-file={folder / name}"]
        servers.write_files(load, scratch)
        server = servers.start_bidloop(stack, dist, load, servers.start_redis(stack, load, scratch), scratch, callgrind)
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(CONNECTIONS)]

        def control(option: str) -> None:
            subprocess.run(["callgrind_control", option, str(server.process.pid)], capture_output=True, check=True)

        send_batches(server, connections, load)
        control("--instr=on")
        send_batches(server, connections, load)
        expected = Counter(200 if one.expected else 204 for one in islice(cycle(load.exchanges), CONNECTIONS * BATCHES))
        # On a busy machine the server may refuse some requests, which would lower the count.
        for _ in range(ATTEMPTS):
            control("--zero")
            statuses = send_batches(server, connections, load)
            if statuses == expected:
                control("--dump")
                return total(list(folder.glob(f"{name}.1-*"))) // statuses.total()
    raise SystemExit(f"{name}: expected the statuses {dict(expected)}, got {dict(statuses)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dist", type=Path, required=True, help="the folder that `make all` fills")
    parser.add_argument("--work", default=",".join(LIMITS), help="any of run.py's whose connections are plain and stay open")
    parser.add_argument("--keep", type=Path, help="an empty folder for the profiles, which callgrind_annotate reads")
    options = parser.parse_args()
    grown = []
    for name in options.work.split(","):
        market = workloads.Market(seed=1, campaign_count=1000, folder=None)
        for request in market.requests:
            request["tmax"] = TMAX_MS
        instructions = count(options.dist, name, workloads.WORKLOADS[name](market), options.keep)
        print(f"{name}: {instructions} instructions a request")
        if HAS_LIMITS and instructions > LIMITS.get(name, instructions):
            grown.append(f"{name} is over its limit of {LIMITS[name]}")
    if grown:
        raise SystemExit("\n".join(grown))


if __name__ == "__main__":
    main()
