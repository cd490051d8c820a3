"""Test hosts on one machine: network namespaces on a switch that leads nowhere else. Run under tools/test-lan."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

BUILD = Path(os.environ.get("DLLAMA_BUILD", Path(__file__).parents[2] / "build"))
NO_GPU = "CUDA_VISIBLE_DEVICES="
Word = str | int | Path


def shell(command: str) -> None:
    subprocess.run(command.split(), check=True)


@dataclass
class Service:
    process: subprocess.Popen[bytes]
    log: Path

    def await_text(self, pattern: str, start: int = 0, seconds: float = 60) -> re.Match[str]:
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, self.log.read_text()[start:])):
            if time.monotonic() > deadline or self.process.poll() is not None:
                raise AssertionError(f"no '{pattern}' in:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.02)
        return found

    def memory_megabytes(self) -> float:
        """Without file pages, which the system can drop."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Host:
    """A machine with its own address, key and cache."""

    name: str
    address: str
    folder: Path
    cleanup: ExitStack

    def command(self, *words: Word) -> list[str]:
        settings = [f"XDG_STATE_HOME={self.folder}/state", f"XDG_CACHE_HOME={self.folder}/cache", NO_GPU]
        return ["ip", "netns", "exec", self.name, "env", *settings, str(BUILD / "dllama"), *map(str, words)]

    def run(self, *words: Word) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.command(*words), capture_output=True, text=True, timeout=120, check=False)

    def start(self, *words: Word) -> Service:
        log = self.folder / f"{time.monotonic_ns()}.log"
        with log.open("w") as file:
            service = Service(subprocess.Popen(self.command(*words), stdout=file, stderr=file), log)
        self.cleanup.callback(service.stop)
        service.await_text("Listening on .*\n")
        return service

    def key(self) -> str:
        return str(re.findall(r"Key: +(\w+)", self.run("info").stdout)[0])

    def set_cable(self, plugged: bool) -> None:
        shell(f"ip link set {self.name} {'master switch' if plugged else 'nomaster'}")


@contextmanager
def lan(*addresses: str) -> Iterator[list[Host]]:
    """Each address is on a /24. The switch itself is 10.77.0.254."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory()))
        shell("ip link add switch up type bridge")
        cleanup.callback(shell, "ip link delete switch")
        shell("ip address add 10.77.0.254/24 dev switch")
        hosts = [Host(f"host{index}", address, folder / str(index), cleanup) for index, address in enumerate(addresses)]
        for host in hosts:
            host.folder.mkdir()
            shell(f"ip netns add {host.name}")
            cleanup.callback(shell, f"ip netns delete {host.name}")
            shell(f"ip link add {host.name} up master switch type veth peer name eth0 netns {host.name}")
            cleanup.callback(shell, f"ip link delete {host.name}")
            shell(f"ip -n {host.name} address add {host.address}/24 dev eth0")
            for device in ("eth0", "lo"):
                shell(f"ip -n {host.name} link set {device} up")
            shell(f"ip -n {host.name} route add default dev eth0")
        yield hosts


def write_model(folder: Path, shape: str = "tiny") -> Path:
    subprocess.run([BUILD / "tests/write_random_model", shape, folder / shape], check=True)
    return folder / f"{shape}.gguf"
