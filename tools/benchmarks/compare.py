#!/usr/bin/env python3
"""Runs dllama and its peers in turns on the same weights, and prints dllama's ratio to each.

Figures are tokens/s, as the median of the rounds; a ratio's spread is its lowest and highest round.
With --worker-host every engine runs on two nodes, and the prefixes say where: for example
--root-prefix 'ip netns exec a taskset -c 0' --worker-prefix 'ip netns exec b taskset -c 1'.
"""

import argparse
import json
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

import engines
from engines import Figures, Job

BUILD = Path(__file__).resolve().parents[2] / "build"
Engines = dict[str, Callable[[], Figures]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--prompts", type=int, nargs="*", default=[128, 512], help="prompt lengths to time")
    parser.add_argument("--steps", type=int, default=32, help="tokens to generate")
    parser.add_argument("--depth", type=int, default=0, help="tokens in the context before generating")
    parser.add_argument("--threads", type=int, default=2, help="threads on each node")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dllama", type=Path, default=BUILD / "dllama")
    parser.add_argument("--kernels", default="auto", help="dllama's kernel set; build the peers to match")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for dllama's root")
    parser.add_argument("--llama-cpp", type=Path, help="the folder with its llama-bench")
    parser.add_argument("--ik-llama-cpp", type=Path, help="the folder with its llama-bench")
    parser.add_argument("--distributed-llama", type=Path, help="its dllama binary")
    parser.add_argument("--one-node", type=int, metavar="THREADS", help="also run dllama alone on this many threads")
    parser.add_argument("--worker-host")
    parser.add_argument("--root-prefix", type=shlex.split, default=[])
    parser.add_argument("--worker-prefix", type=shlex.split, default=[])
    return parser.parse_args()


def list_engines(args: argparse.Namespace, job: Job) -> Engines:
    prompts = {n: engines.prompt_of(args.dllama, job.model, n) for n in [*job.prompts, max(job.depth, 2)]}
    kernels = ["--kernels", args.kernels]
    runs: Engines = {"dllama": lambda: engines.run_dllama(job, args.dllama, prompts, kernels, args.flags)}
    if args.one_node:
        alone = replace(job, threads=args.one_node, root_prefix=[], worker_host=None)
        runs["dllama alone"] = lambda: engines.run_dllama(alone, args.dllama, prompts, kernels, [])
    if args.llama_cpp:
        runs["llama.cpp"] = lambda: engines.run_llama_cpp(job, args.llama_cpp)
    if args.ik_llama_cpp:
        runs["ik_llama.cpp"] = lambda: engines.run_ik_llama_cpp(job, args.ik_llama_cpp)
    if args.distributed_llama:
        runs["distributed-llama"] = lambda: engines.run_distributed_llama(job, args.distributed_llama, prompts)
    return runs


def machine_limits(args: argparse.Namespace, job: Job) -> Figures:
    """The tokens/s that the read bandwidth and the dot-product peak would allow if only the weights counted."""
    threads = job.threads * (2 if job.worker_host else 1)
    limits = json.loads(engines.output_of([args.dllama.parent / "tools" / "machine_limits", threads]))
    plan = json.loads(engines.output_of([args.dllama, "plan", "--model", job.model, "--json"]))
    read, peak = limits["read_bytes_per_second"], limits["operations_per_second"]
    print(f"  the machine reads {read / 1e9:.1f} billion bytes/s and peaks at {peak / 1e9:.0f} GOP/s", flush=True)
    figures = {f"prompt of {n}": [peak / plan["operations_per_prompt_token"]] for n in job.prompts}
    return figures | {job.generation: [read / plan["bytes_per_token"]]}


def best_setting(rounds: list[Figures], case: str) -> tuple[float, ...]:
    """The rounds of the setting with the highest median. The best of each round would favour noise."""
    return max(zip(*(figures[case] for figures in rounds), strict=True), key=median)


def report(results: dict[str, list[Figures]]) -> None:
    own_rounds = results.pop("dllama")
    for case in own_rounds[0]:
        own = best_setting(own_rounds, case)
        print(f"\n{case}\n  {'dllama':<20}{median(own):9.2f}")
        for name, rounds in results.items():
            if case in rounds[0]:
                theirs = best_setting(rounds, case)
                ratios = [ours / other for ours, other in zip(own, theirs, strict=True)]
                spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
                print(f"  {name:<20}{median(theirs):9.2f}   {median(ratios):5.2f}x ({spread})")


def main() -> None:
    args = parse_arguments()
    placement = (args.root_prefix, args.worker_prefix, args.worker_host)
    job = Job(args.model, args.prompts, args.steps, args.depth, args.threads, *placement)
    runs: Engines = {"machine limit": lambda: machine_limits(args, job)} | list_engines(args, job)
    results: dict[str, list[Figures]] = {name: [] for name in runs}
    for number in range(args.rounds):
        print(f"round {number + 1} of {args.rounds}", flush=True)
        for name, run in runs.items():
            results[name].append(run())
    report(results)


if __name__ == "__main__":
    main()
