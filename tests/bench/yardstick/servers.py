"""Starts Redis, bidloop and the peers, and reads what they cost."""

import hashlib
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import workloads

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("PEERS_TARGET_DIR", HERE.parents[2] / "target/peers"))
NETTY_PARTS = ("buffer", "codec", "codec-http", "common", "handler", "resolver", "transport")
NETTY_JARS = [f"netty-{part}" for part in NETTY_PARTS]
CLASSPATH = ":".join(f"/usr/share/java/{jar}.jar" for jar in [*NETTY_JARS, "jctools-core"])


@dataclass
class Server:
    name: str
    process: subprocess.Popen
    port: int
    rounds: list[dict[str, float]] = field(default_factory=list)

    def median(self, figure: str) -> float:
        return median(one[figure] for one in self.rounds)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(stack: ExitStack, command: list, port: int, env: dict[str, str] | None = None) -> subprocess.Popen:
    words = [str(word) for word in command]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | (env or {}))
    stack.callback(process.wait)
    stack.callback(process.terminate)
    for _ in range(400):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return process
        except OSError:
            if process.poll() is not None:
                break
            time.sleep(0.05)
    raise SystemExit(f"{words[0]} did not start")


def family(pid: int) -> list[int]:
    children = (child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split())
    return [pid, *(member for child in children for member in family(int(child)))]


def cpu_micros(pid: int) -> float:
    stats = (Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split() for member in family(pid))
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) * 1e6 / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    statuses = (Path(f"/proc/{member}/status").read_text() for member in family(pid))
    return sum(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) for status in statuses) / 1024


def write_files(load: workloads.Workload, scratch: Path) -> None:
    scratch.chmod(0o755)  # nginx workers drop root
    (scratch / "campaigns.json").write_text(json.dumps(load.campaign_file))
    for name, values in load.lists.items():
        (scratch / name).write_text("".join(f"{value}\n" for value in values))
    messages = [exchange.encode() * load.depth for exchange in load.exchanges]
    (scratch / "requests").write_bytes(b"".join(b"%d\n%b" % (len(message), message) for message in messages))
    if load.tls:
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=yardstick"
        command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        subprocess.run(command.split(), cwd=scratch, capture_output=True, check=True)


def start_redis(stack: ExitStack, load: workloads.Workload, scratch: Path) -> int:
    port = free_port()
    start(stack, ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", scratch], port)
    commands = "\n".join([*load.redis_commands, f'SCRIPT LOAD "{workloads.SUM_SCRIPT}"', ""])
    subprocess.run(["redis-cli", "-p", str(port)], input=commands, text=True, capture_output=True, check=True)
    return port


def can_serve(spec: str, load: workloads.Workload) -> bool:
    name = spec.partition(":")[0]
    if name in ("netty", "nginx"):
        return load.service != "bid"
    return load.floor if name == "floor" else load.peers


def start_peer(stack: ExitStack, spec: str, load: workloads.Workload, redis_port: int, scratch: Path) -> Server:
    """`spec` is NAME:THREADS. NAME may be the path of a program that takes the peers' arguments."""
    name, _, threads = spec.partition(":")
    port = free_port()
    arguments = [port, redis_port, threads or 1]
    if name == "netty":
        command = ["java", "-cp", CLASSPATH, HERE / "peers/NettyPeer.java", *arguments]
    elif name == "nginx":
        config = (HERE / "peers/nginx.conf").read_text()
        sha = hashlib.sha1(workloads.SUM_SCRIPT.encode()).hexdigest()
        for key, value in zip(("HTTP_PORT", "REDIS_PORT", "THREADS", "SUM_SHA"), [*arguments, sha]):
            config = config.replace(f"@{key}@", str(value))
        (scratch / f"{port}.conf").write_text(config)
        command = ["nginx", "-p", scratch, "-c", scratch / f"{port}.conf"]
    else:
        command = [name if "/" in name else BUILD / "release" / name, *arguments]
    env = {"CAMPAIGNS": str(scratch / "campaigns.json")}
    if load.tls:
        env |= {"TLS_CERT": str(scratch / "cert.pem"), "TLS_KEY": str(scratch / "key.pem")}
    return Server(Path(spec).name, start(stack, command, port, env), port)


def start_bidloop(
    stack: ExitStack, dist: Path, load: workloads.Workload, redis_port: int, scratch: Path, under: Sequence[str] = ()
) -> Server:
    """With default settings: only addresses and files are given. `under` is a command that runs it, such as valgrind."""
    public, private = free_port(), free_port()
    if load.service == "get":
        return Server("bidloop", start(stack, [*under, dist / "examples/kv", public, redis_port], public), public)
    (scratch / "functions/demo").mkdir(parents=True, exist_ok=True)
    (scratch / "functions/demo/sum.lua").write_text(f"-- keys: 2\n{workloads.SUM_SCRIPT}\n")
    command = [
        *under, dist / "bidloop", "serve", "--listen", f"127.0.0.1:{public}", "--private", f"127.0.0.1:{private}",
        "--rpc", f"127.0.0.1:{free_port()}", "--redis", f"redis://127.0.0.1:{redis_port}", "--data", scratch / "data",
        "--campaigns", scratch / "campaigns.json", "--functions", scratch / "functions",
    ]
    if load.tls:
        command += ["--tls-cert", scratch / "cert.pem", "--tls-key", scratch / "key.pem"]
    return Server("bidloop", start(stack, command, public), public if load.service == "bid" else private)
