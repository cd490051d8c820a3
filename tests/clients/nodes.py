"""A real `dllama serve` and its worker, on free loopback ports."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

BUILD = Path(__file__).resolve().parents[2] / "build"


@dataclass
class Node:
    process: subprocess.Popen[bytes]
    address: str


@dataclass
class Site:
    server: Node
    worker: Node


@contextmanager
def node(folder: Path, command: str, *flags: str | Path) -> Iterator[Node]:
    """Raises RuntimeError with all that it said if it does not come to listen."""
    log = folder / f"{command}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [BUILD / "dllama", command, "--host", "127.0.0.1", "--port", "0", "--nthreads", "1", *flags],
            stderr=output,
            env={**os.environ, "XDG_STATE_HOME": str(folder), "DLLAMA_API_KEY": "", "CUDA_VISIBLE_DEVICES": ""},
        )
    try:
        deadline = time.monotonic() + 600  # it may have a model to download
        while not (found := re.search(r"Listening on (\S+)\n", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"dllama {command} did not start: {log.read_text()}")
            time.sleep(0.02)
        yield Node(process, found[1])
    finally:
        process.kill()
        process.wait()


@contextmanager
def two_nodes(*server_flags: str | Path) -> Iterator[Site]:
    with (
        TemporaryDirectory() as folder,
        node(Path(folder), "worker", "--cache-size", "0") as worker,
        node(Path(folder), "serve", "--workers", worker.address, "--split", "even", *server_flags) as server,
    ):
        yield Site(server, worker)
