"""Kills, freezes and unplugs the workers of a busy server at random. Every answer must be whole and right.

tools/test-lan soak.py [FAULTS]
"""

import json
import random
import signal
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

from hosts import lan, write_model

TOKENS = 120
PROMPTS = 4


def call(path: str, body: dict[str, Any] | None = None) -> Any:  # noqa: ANN401
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(f"http://10.77.0.1:8080{path}", data, {"Authorization": "Bearer soak"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as response:
        return json.load(response)


def answer(number: int) -> str:
    prompt = f"{number} " * (1 + 60 * number)
    return str(call("/v1/completions", {"prompt": prompt, "max_tokens": TOKENS, "seed": number})["choices"][0]["text"])


def keep_asking(expected: list[str], done: Event) -> int:
    count = 0
    while not done.is_set():
        number = random.randrange(PROMPTS)
        assert answer(number) == expected[number], "an answer changed"
        count += 1
    return count


def main() -> None:
    faults = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    choices = random.Random(1)
    with lan(*(f"10.77.0.{number}" for number in range(1, 5))) as (root, *hosts), ThreadPoolExecutor() as clients:
        workers = [host.start("worker", "--nthreads", 1) for host in hosts]
        # A split by layers gives the same text on any nodes. The slow links keep the CPUs mostly idle.
        cluster = [
            "--split",
            "layers:even",
            "--emulate-link",
            "8ms,1gbit",
            "--workers",
            *(host.address for host in hosts),
        ]
        model = write_model(root.folder)
        server = root.start(
            "serve",
            "--model",
            model,
            "--chat-template",
            "llama3",
            "--host",
            root.address,
            "--api-key",
            "soak",
            "--nthreads",
            1,
            "--max-seq-len",
            1024,
            *cluster,
        )
        expected = [answer(number) for number in range(PROMPTS)]
        done = Event()
        askers = [clients.submit(keep_asking, expected, done) for _ in range(2)]
        slowest = 0.0
        try:
            for fault in range(1, faults + 1):
                time.sleep(choices.uniform(0.2, 1.5))
                in_use = [node["address"] for node in call("/cluster")["nodes"]]
                index = choices.choice([i for i, host in enumerate(hosts) if f"{host.address}:9990" in in_use])
                host, worker = hosts[index], workers[index]
                kind = choices.choice(["kill", "freeze", "partition"])
                mark, start = len(server.log.read_text()), time.monotonic()
                if kind == "partition":
                    host.set_cable(False)
                else:
                    worker.process.send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
                server.await_text(f"(Recovering, since .*{host.address})|A worker is back", mark)
                slowest = max(slowest, time.monotonic() - start)
                server.await_text("Going on with", mark)
                if kind == "kill":
                    workers[index] = host.start("worker", "--nthreads", 1)
                host.set_cable(True)
                workers[index].process.send_signal(signal.SIGCONT)
                while len(call("/cluster")["nodes"]) == 1:
                    time.sleep(0.2)
                assert all(service.process.poll() is None for service in [server, *workers]), "a process ended"
                for asker in askers:
                    if asker.done():
                        asker.result()  # raises what ended it
                memory = " ".join(f"{service.memory_megabytes():.0f}" for service in [server, *workers])
                print(f"{fault} {kind}: slowest naming {slowest:.1f} s; MB of root and workers: {memory}", flush=True)
        finally:
            done.set()
        print(f"{sum(asker.result() for asker in askers)} answers, all whole and unchanged")


if __name__ == "__main__":
    main()
