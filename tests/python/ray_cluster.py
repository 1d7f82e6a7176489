"""Scores a data set on a Ray cluster of two nodes, and kills a worker, then a node, midway.

test_ray.py starts this in an environment that keeps Ray on this machine, and checks what it leaves
in the folder that it names.
"""

import json
import os
import pickle
import signal
import sys
import time
from pathlib import Path

import numpy as np
import ray
from ray.cluster_utils import Cluster

import ferrule
import ferrule.ray

BLOCKS = 16
BATCH = 50
# Given explicitly, because detecting some accelerators queries the cloud's metadata service.
NODE = {
    "num_cpus": 4,
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
}


class Doomed(ferrule.ray.Predictor):
    """Notes each load and batch. The first to score `fatal_row` dies before it can answer."""

    def __init__(self, model, folder, fatal_row):
        super().__init__(model)
        self.folder, self.fatal_row = folder, fatal_row
        node = ray.get_runtime_context().get_node_id()
        self.note(event="load", node=node, threads=self.engine.threads)

    def __call__(self, batch):
        scored = super().__call__(batch)
        self.note(event="batch", rows=len(batch["id"]))
        if self.fatal_row in batch["id"] and not (self.folder / "killed").exists():
            (self.folder / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return scored

    def note(self, **facts):
        with (self.folder / "events").open("a") as file:
            file.write(json.dumps({"pid": os.getpid(), **facts}) + "\n")


def with_a_worker_killed(rows, folder):
    # This row is midway through a block, so the worker has scored some of the block's batches.
    fatal_row = rows.count() // 2 + 2 * BATCH
    scored = rows.map_batches(
        Doomed,
        fn_constructor_args=(folder / "model.onnx", folder, fatal_row),
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=3,  # So that each node gets one worker.
        batch_size=BATCH,
    )
    return scored.take_all()


def with_a_node_replaced(rows, folder, cluster, node):
    half, removed = rows.count() // 2, folder / "removed"

    def hold_back(batch):
        while batch["id"][0] >= half and not removed.exists():
            time.sleep(0.1)
        return batch

    scored = ferrule.ray.predict(
        rows.map_batches(hold_back, num_cpus=0.5, compute=ray.data.TaskPoolStrategy(size=1)),
        folder / "model.onnx",
        outputs={"y": "score"},
        keep=["id"],
        workers=2,
        batch_size=BATCH,
        num_cpus=3,
    )
    (folder / "model.onnx").unlink()  # Workers must not need it.
    results = []
    for batch in scored.iter_batches(batch_size=None, prefetch_batches=0):
        results.append(batch)
        if not removed.exists():
            cluster.remove_node(node, allow_graceful=False)
            cluster.add_node(**NODE)
            removed.touch()
    return {name: np.concatenate([batch[name] for batch in results]) for name in results[0]}


def main(folder):
    cluster = Cluster()
    try:
        cluster.add_node(**NODE)
        second = cluster.add_node(**NODE)
        cluster.connect()
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.wait_for_min_actors_s = 300  # Else the first worker might do all the work.
        x = np.load(folder / "x.npy")
        rows = ray.data.from_items(
            [{"id": index, "x": row} for index, row in enumerate(x)], override_num_blocks=BLOCKS
        )
        results = {
            "addresses": [node["NodeManagerAddress"] for node in ray.nodes()],
            "worker killed": with_a_worker_killed(rows, folder),
            "node replaced": with_a_node_replaced(rows, folder, cluster, second),
        }
        (folder / "results").write_bytes(pickle.dumps(results))
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
