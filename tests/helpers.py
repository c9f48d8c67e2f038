"""Small runs, and small datasets in the benchmarks' formats."""

import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat

from benchmarks.runs.planner import plan_job
from common.adaptation.self_training import SelfTraining
from common.data.batches import load_batches
from common.data.formats.recognition import open_dataset
from common.inference.passes import Inference
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.settings import as_flags
from common.training.batch_plan import plan_epoch
from common.training.checkpoint import Checkpoint
from common.training.loop import annotate
from common.training.method import Epoch
from methods import METHODS, find_method

ROOT = Path(__file__).parent.parent
ADAPTIVE = [name for name in METHODS if issubclass(find_method(name), SelfTraining)]
TINY = {
    "backbone": "test_resnet",  # timm's smallest, whose checkpoints take no time to write
    "weights": "none",
    "short_side": 64,
    "anchor_sizes": (16, 24),
    "train_proposals": 16,
    "test_proposals": 8,
    "rois": 6,
    "epochs": 3,
    "steps_per_epoch": 2,
    "batch_size": 2,
    "zooms": (1.0,),
    "workers": 0,
}
TINY_ADAPTIVE = {"start_epoch": 1, "confidence": 0.3, "alignment_rois": 2}

# On top of those, for tests of what happens around the training: timm's smallest network, and two steps.
QUICK = {"backbone": "test_resnet", "precision": "fp32", "epochs": 2, "steps_per_epoch": 1}


def tiny_settings(method, **changes):
    return TINY | (TINY_ADAPTIVE if method in ADAPTIVE else {}) | changes


def tiny_job(method, pair, seed=0, **changes):
    return plan_job(method, *map(open_dataset, pair), "small", seed, tiny_settings(method, **changes))


def tiny_flags(method, pair, out, **changes):
    basics = {"method": method, "source": pair[0], "target": pair[1], "recipe": "small", "out": out}
    return as_flags(basics | tiny_settings(method, **changes))


@contextmanager
def stopped_at_first_checkpoint():
    """Inside, a run is interrupted as soon as it has saved, which is after its first epoch."""
    save = Checkpoint.save

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        yield


def ready_to_step(job):
    """A trainer after the first epoch's preparation, and that epoch's first batches."""
    trainer, setup = job.setup.trainer(job.seed), job.setup
    inference = Inference(trainer.method.detector, setup.runtime)
    found = trainer.method.prepare_epoch(Epoch(0, 1, job.labelled, job.unlabelled, inference, Streams(0)))
    target = job.unlabelled if found is None else annotate(job.unlabelled, found)

    def first(items):
        plan = plan_epoch(items, 1, setup.training, Streams(1))
        return next(load_batches(plan, setup.network, setup.runtime.device, 0))

    return trainer, first(job.labelled), first(target) if target and trainer.method.wants_target else None


def command(name, *arguments, **options):
    words = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False, **options)


def call(name, arguments, monkeypatch, capsys):
    """The command in this process: its exit status, stdout and stderr."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", log.propagate)  # The command changes it, and the test's end restores it.
    monkeypatch.delitem(sys.modules, f"benchmarks.{name}", raising=False)
    with pytest.raises(SystemExit) as status:
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    return status.value.code, *capsys.readouterr()


def saved_state(out):
    (path,) = Path(out).rglob("checkpoint.pt")
    return Checkpoint.load(path).state


def snapshot(module):
    return {key: value.clone() if torch.is_tensor(value) else value for key, value in module.state_dict().items()}


def differing(first, second):
    """The keys under which two state dicts are not bit for bit the same."""
    assert first.keys() == second.keys()
    return [
        key
        for key, value in first.items()
        if not (torch.equal(value, second[key]) if torch.is_tensor(value) else value == second[key])
    ]


def _cells(items):
    cells = np.empty((len(items), 1), object)
    for index, item in enumerate(items):
        cells[index, 0] = item
    return cells


def _struct(fields, rows):
    table = np.empty((1, len(rows)), [(field, object) for field in fields])
    for index, row in enumerate(rows):
        table[0, index] = row
    return table


def _save(path, key, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {key: value})


def write_prw(root, train, test, queries, key="box_new"):
    """`train` and `test` map a frame's stem to its rows of id, x, y, w, h."""
    for split, frames in (("train", train), ("test", test)):
        _save(root / f"frame_{split}.mat", f"img_index_{split}", _cells(list(frames)))
        for stem, rows in frames.items():
            _save(root / f"annotations/{stem}.jpg.mat", key, np.array(rows, float))
    (root / "query_info.txt").write_bytes("".join(f"{line}\r\n" for line in queries).encode())
    return root


def write_cuhk(root, images, test, people, protocols):
    """`images` maps a name to x, y, w, h boxes. `people` are lists of (name, box). `protocols` maps
    (file, variable) to a list of (query, gallery), in which a negative's box is empty."""

    def place(box):
        return np.array([box], np.uint8 if max(box, default=0) < 256 else np.uint16)

    def places(items):
        return _struct(["imname", "idlocate", "ishard"], [(name, place(box), 0) for name, box in items])

    rows = [
        (name, len(boxes), _struct(["idlocate", "ishard"], [(place(box), 0) for box in boxes]))
        for name, boxes in images.items()
    ]
    _save(root / "annotation/Images.mat", "Img", _struct(["imname", "nAppear", "box"], rows))
    _save(root / "annotation/pool.mat", "pool", _cells(test))
    train = [_struct(["idname", "nAppear", "scene"], [("p", len(seen), places(seen))]) for seen in people]
    _save(root / "annotation/test/train_test/Train.mat", "Train", _cells(train))
    for (file, variable), entries in protocols.items():
        table = _struct(["Query", "Gallery"], [(places([query]), places(gallery)) for query, gallery in entries])
        _save(root / "annotation/test" / file, variable, table)
    return root
