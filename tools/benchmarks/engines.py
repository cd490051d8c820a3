"""Runs dllama and its peers once, and reads their speed from what they print."""

import json
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

# For each case, a figure for each setting that the engine was tried with.
Figures = dict[str, list[float]]
Command = Sequence[str | int | Path]
FIRST_TOKEN = "starts to first token per second"


@dataclass(frozen=True)
class Job:
    """One model and what to time on it. distributed-llama reads the .m and .t files beside the GGUF."""

    model: Path
    prompts: list[int]
    steps: int
    depth: int
    threads: int
    root_prefix: list[str] = field(default_factory=list)
    worker_prefix: list[str] = field(default_factory=list)
    worker_host: str | None = None

    @property
    def generation(self) -> str:
        return f"generation after {self.depth}" if self.depth else "generation"


def output_of(command: Command) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(words)[:300]} failed:\n{result.stderr.decode(errors='replace')[-2000:]}")
    return result.stdout.decode(errors="replace")


def starts_per_second(command: Command) -> float:
    start = time.perf_counter()
    output_of(command)
    return 1 / (time.perf_counter() - start)


@contextmanager
def worker(job: Job, command: Command, port: int) -> Iterator[str | None]:
    """Yields the worker's address, or None for a job on one node."""
    if job.worker_host is None:
        yield None
        return
    words = [str(word) for word in [*job.worker_prefix, *command, "--host", job.worker_host, "--port", port]]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(1)
            yield f"{job.worker_host}:{port}"
        finally:
            process.kill()


def workers_flag(address: str | None) -> list[str]:
    return ["--workers", address] if address else []


def prompt_of(dllama: Path, model: Path, tokens: int) -> str:
    """Digits, because every tokenizer cuts them at a steady rate."""

    def digits(count: int) -> str:
        return ("3141592653" * (count // 10 + 1))[:count]

    def length(count: int) -> int:
        return len(output_of([dllama, "tokenize", "--model", model, "--prompt", digits(count)]).split())

    begin = length(0)
    return digits(max(1, (tokens - begin) * 60 // (length(60) - begin)))


def run_dllama(job: Job, binary: Path, prompts: dict[int, str], node_flags: list[str], flags: list[str]) -> Figures:
    node: Command = ["--nthreads", job.threads, *node_flags]
    with worker(job, [binary, "worker", *node], 9970) as address:
        fixed = ["--speculate", "off", "--ignore-eos", "--seed", "1", "--json", *workers_flag(address)]
        base: Command = [*job.root_prefix, binary, "inference", "--model", job.model, *node, *flags, *fixed]

        def rate(kind: str, prompt: int, steps: int) -> float:
            result = json.loads(output_of([*base, "--prompt", prompts[prompt], "--steps", steps]))
            return float(result[f"{kind}_tokens_per_second"])

        figures = {f"prompt of {tokens}": [rate("prefill", tokens, 1)] for tokens in job.prompts}
        if job.steps:
            figures[job.generation] = [rate("decode", max(job.depth, 2), job.steps + 1)]
        if not address:
            figures[FIRST_TOKEN] = [starts_per_second([*base, "--prompt", "Hello", "--steps", 1])]
        return figures


def llama_bench_figures(job: Job, command: Command) -> Figures:
    prompts = ",".join(map(str, job.prompts)) or "0"
    figures: Figures = {}
    common: Command = ["-m", job.model, "-t", job.threads, "-p", prompts, "-r", 1, "-o", "json"]
    for run in json.loads(output_of([*job.root_prefix, *command, *common])):
        case = job.generation if run["n_gen"] else f"prompt of {run['n_prompt']}"
        figures.setdefault(case, []).append(run["avg_ts"])
    return figures


def run_llama_cpp(job: Job, folder: Path) -> Figures:
    command: Command = [folder / "llama-bench", "-n", job.steps, "-d", job.depth]
    if job.worker_host is None:
        figures = llama_bench_figures(job, [*command, "-fa", "0,1"])
        if (completion := folder / "llama-completion").exists():
            flags: Command = ["-p", "Hello", "-n", 1, "-c", 256, "-t", job.threads, "-no-cnv", "--no-warmup"]
            figures[FIRST_TOKEN] = [starts_per_second([completion, "-m", job.model, *flags])]
        return figures
    with worker(job, [folder / "ggml-rpc-server", "--threads", job.threads, "--cache"], 9971) as address:
        return llama_bench_figures(job, [*command, "--rpc", str(address), "-ngl", layer_count(job.model) // 2])


def layer_count(gguf: Path) -> int:
    with gguf.open("rb") as file:
        head = file.read(1 << 16)
    value = head.index(b".block_count") + len(b".block_count") + 4
    return int.from_bytes(head[value : value + 4], "little")


def run_ik_llama_cpp(job: Job, folder: Path) -> Figures:
    steps: Command = ["-n", 0, "-gp", f"{job.depth},{job.steps}"] if job.depth else ["-n", job.steps]
    command: Command = [folder / "llama-bench", *steps, "-fa", "0,1"]
    runs = [llama_bench_figures(job, [*command, "-rtr", repack]) for repack in (0, 1)]
    return {case: runs[0][case] + runs[1][case] for case in runs[0]}


def run_distributed_llama(job: Job, binary: Path, prompts: dict[int, str]) -> Figures:
    """Times only the first prompt, and generation after it."""
    tokens = job.depth or job.prompts[0]
    with worker(job, [binary, "worker", "--nthreads", job.threads], 9972) as address:
        files: Command = ["--model", job.model.with_suffix(".m"), "--tokenizer", job.model.with_suffix(".t")]
        text: Command = ["--prompt", prompts[tokens], "--steps", tokens + job.steps, "--max-seq-len", tokens + 1024]
        node: Command = ["--buffer-float-type", "q80", "--nthreads", job.threads, *workers_flag(address)]
        output = output_of([*job.root_prefix, binary, "inference", *files, *text, *node])
    prompt, generation = re.findall(r"tokens/s: ([\d.]+)", output)
    return {f"prompt of {tokens}": [float(prompt)], job.generation: [float(generation)]}
