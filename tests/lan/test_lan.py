"""What needs namespaces of its own: discovery, pairing by address, a full disk, and being a first process."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from hosts import Host, Word, lan, shell, write_model


class Lan(unittest.TestCase):
    def setUp(self) -> None:
        self.model = write_model(Path(self.enterContext(TemporaryDirectory())))

    def inference(self, *more: Word) -> list[Word]:
        return ["inference", "--model", self.model, "--prompt", "Hi", "--steps", 4, "--nthreads", 1, "--json", *more]

    def nodes_of(self, root: Host, *more: Word) -> list[dict[str, object]]:
        outcome = root.run(*self.inference(*more))
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return list(json.loads(outcome.stdout)["nodes"])

    def test_auto_uses_the_paired_workers_that_help_and_pairs_with_none(self) -> None:
        with lan(*(f"10.77.0.{number}" for number in range(1, 6))) as (root, paired, new, stranger, hidden):
            for host in (paired, new):
                host.start("worker", "--nthreads", 1)
            stranger.start("worker", "--nthreads", 1, "--trust", root.key())
            hidden.start("worker", "--host", "127.0.0.1")
            self.nodes_of(root, "--workers", paired.address, "--split", "even")

            # The root has too little memory to do without a worker.
            outcome = root.run(*self.inference("--workers", "auto", "--max-memory", "45MB"))
            self.assertEqual(
                [node["address"] for node in json.loads(outcome.stdout)["nodes"]], ["root", "10.77.0.2:9990"]
            )
            for host in (new, stranger):
                self.assertIn(f"Not using {host.address}:9990, whose key is {host.key()}", outcome.stderr)
            self.assertNotIn(hidden.address, outcome.stderr)
            self.assertFalse((new.folder / "state/dllama/roots").exists())

            shell(f"tc -n {root.name} qdisc add dev eth0 root tbf rate 4mbit burst 2k limit 1mb")
            outcome = root.run(*self.inference("--workers", "auto", "--remeasure"))
            self.assertIn("Not using 10.77.0.2:9990: it would not make generation faster", outcome.stderr)
            self.assertEqual(len(json.loads(outcome.stdout)["nodes"]), 1)

    def test_a_public_address_pairs_only_from_the_workers_own_subnet(self) -> None:
        with lan("203.0.113.1", "203.0.113.2", "198.51.100.1") as (worker, near, far):
            worker.start("worker", "--nthreads", 1)
            refusal = far.run(*self.inference("--workers", worker.address)).stderr
            self.assertIn(f"pairs only on its local network; on that worker, run: dllama trust {far.key()}", refusal)
            self.nodes_of(near, "--workers", worker.address, "--split", "even")
            worker.run("trust", far.key())
            self.nodes_of(far, "--workers", worker.address, "--split", "even")

    def test_a_worker_that_has_lost_its_state_folder_outlives_a_search(self) -> None:
        with lan("10.77.0.1", "10.77.0.2") as (root, host):
            worker = host.start("worker", "--nthreads", 1)
            shutil.rmtree(host.folder / "state")
            (host.folder / "state").write_text("a file where the folder should be")
            self.assertIn("Not using 10.77.0.2:9990", root.run(*self.inference("--workers", "auto")).stderr)
            self.assertIsNone(worker.process.poll())

    def test_control_c_ends_the_first_process_of_a_container(self) -> None:
        with lan("10.77.0.1") as (host,):
            bench = host.command("bench", "--model", self.model, "--nthreads", 1, "--rounds", 1000)
            command = ["unshare", "--pid", "--fork", "--kill-child", *bench]
            with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as container:
                try:
                    self.assertTrue(any(line.startswith(b"Model: ") for line in container.stderr or ()))
                    os.killpg(container.pid, signal.SIGINT)
                    self.assertEqual(container.wait(60), 128 + signal.SIGINT)
                finally:
                    container.kill()

    def test_a_full_disk_costs_only_a_new_transfer(self) -> None:
        # One disk has no room from the start, and the other runs out while the weights arrive.
        for limit in ("size=1m", "size=4g,nr_inodes=12"):
            with lan("10.77.0.1", "10.77.0.2") as (root, worker):
                (worker.folder / "cache").mkdir()
                shell(f"mount -t tmpfs -o {limit} none {worker.folder}/cache")
                worker.cleanup.callback(shell, f"umount {worker.folder}/cache")
                worker.start("worker", "--nthreads", 1)
                for _ in range(2):
                    node = self.nodes_of(root, "--workers", worker.address, "--split", "even")[1]
                    self.assertGreater(int(str(node["weight_bytes_received"])), 0)
                self.assertEqual(list(worker.folder.glob("cache/**/*.partial")), [])


if __name__ == "__main__":
    unittest.main()
