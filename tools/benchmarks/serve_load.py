#!/usr/bin/env python3
"""Puts a running server with OpenAI's API under load. A key is read from DLLAMA_API_KEY.

memory:  sends a mix of chats, hang-ups and bad requests, and prints the server's memory as it goes.
streams: times concurrent streams of text. It works on llama.cpp's server too.
"""

import argparse
import json
import os
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

CHAT = "/v1/chat/completions"
WORDS = ["river", "stone", "market", "winter", "engine", "letter", "garden", "signal", "harbour", "candle"]
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
CHATS: dict[str, dict[str, object]] = {
    "plain": {},
    "stream": {"stream": True, "logprobs": True, "top_logprobs": 5},
    "schema": {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    "tool": {"tools": TOOLS, "tool_choice": "required", "stream": True},
}
BAD_BODIES = {
    "malformed": '{"messages": [{"role": "user", "content": "',
    "too deep": '{"messages": ' + "[" * 1000,
    "too long": json.dumps({"messages": [{"role": "user", "content": "1 " * 20_000}]}),
    "unsupported": json.dumps({"n": 2}),
}
HANG_UPS = ["hang-up, streaming", "hang-up, not streaming"]


@contextmanager
def posted(address: str, path: str, body: str) -> Iterator[HTTPConnection]:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('DLLAMA_API_KEY', '')}"}
    with closing(HTTPConnection(address, timeout=3600)) as connection:
        connection.request("POST", path, body, headers)
        yield connection


def send_one_of_the_mix(address: str, seed: int) -> str:
    chance = random.Random(seed)
    kind = chance.choice([*CHATS, *BAD_BODIES, *HANG_UPS])
    text = " ".join(chance.choices(WORDS, k=chance.randrange(1, 40)))
    chat = {"messages": [{"role": "user", "content": text}], "max_tokens": chance.randrange(1, 24), "seed": seed}
    if kind in HANG_UPS:
        chat |= {"max_tokens": None, "ignore_eos": True, "stream": kind == HANG_UPS[0]}
    with posted(address, CHAT, BAD_BODIES.get(kind) or json.dumps(chat | CHATS.get(kind, {}))) as connection:
        if kind in HANG_UPS:
            time.sleep(chance.uniform(0, 0.1))
            return "hang-ups"
        response = connection.getresponse()
        body = response.read()
    if response.status != (400 if kind in BAD_BODIES else 200) or (kind in CHATS and b'{"error":' in body):
        raise SystemExit(f"request {seed} ({kind}) got {response.status}: {body[-300:]!r}")
    return "chats" if kind in CHATS else "bad requests"


def watch_memory(address: str, pid: int, requests: int, clients: int) -> None:
    process = Path(f"/proc/{pid}")
    counts: Counter[str] = Counter()
    print("requests  resident kB  threads  descriptors")
    with ThreadPoolExecutor(clients) as pool:
        for tenth in range(10):
            seeds = range(requests * tenth // 10, requests * (tenth + 1) // 10)
            counts.update(pool.map(lambda seed: send_one_of_the_mix(address, seed), seeds))
            time.sleep(0.5)  # for the last hang-ups to be seen
            status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
            descriptors = len(list((process / "fd").iterdir()))
            print(f"{counts.total():8}  {status['VmRSS']:>11}  {status['Threads']:>7}  {descriptors:11}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))


def time_one_stream(address: str, tokens: int) -> tuple[int, float, float]:
    """Returns the count of tokens, and when the first and the last came."""
    prompt = " ".join(random.choices(WORDS, k=8))  # new each time, so that no cache holds it
    request = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "temperature": 0.8}
    body = json.dumps(request | {"stream": True, "stream_options": {"include_usage": True}})
    times = []
    count = 0
    with posted(address, "/v1/completions", body) as connection:
        response = connection.getresponse()
        for line in response:
            if line.startswith(b"data: {"):
                times.append(time.perf_counter())
                if b'"completion_tokens"' in line:
                    count = json.loads(line.removeprefix(b"data: "))["usage"]["completion_tokens"]
    if count < 2:
        raise SystemExit(f"a stream with status {response.status} gave {count} tokens")
    return count, times[0], times[-1]


def time_streams(address: str, streams: int, tokens: int, rounds: int) -> None:
    totals, singles = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        with ThreadPoolExecutor(streams) as pool:
            results = list(pool.map(lambda _: time_one_stream(address, tokens), range(streams)))
        totals.append(sum(count for count, _, _ in results) / (time.perf_counter() - start))
        singles.append(median((count - 1) / (last - first) for count, first, last in results))
    print(
        f"{streams} streams: {median(totals):.2f} tokens/s in all, prompts included "
        f"({min(totals):.2f} to {max(totals):.2f}); {median(singles):.2f} each, from its first token on"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("address", help="HOST:PORT")
    modes = parser.add_subparsers(dest="mode", required=True)
    memory = modes.add_parser("memory")
    memory.add_argument("pid", type=int, help="of the server, which must be on this machine")
    memory.add_argument("--requests", type=int, default=2000)
    memory.add_argument("--clients", type=int, default=8)
    streams = modes.add_parser("streams")
    streams.add_argument("counts", type=int, nargs="+", help="how many streams at once")
    streams.add_argument("--tokens", type=int, default=128)
    streams.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.mode == "memory":
        watch_memory(arguments.address, arguments.pid, arguments.requests, arguments.clients)
    else:
        for count in arguments.counts:
            time_streams(arguments.address, count, arguments.tokens, arguments.rounds)


if __name__ == "__main__":
    main()
