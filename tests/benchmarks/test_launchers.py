import pytest

from benchmarks.runs.records import Record
from benchmarks.sweeps.launchers import run_locally, run_on_slurm
from common.runtime.errors import UserError
from tests.helpers import ROOT, tiny_flags


def test_each_gpu_runs_one_job_at_a_time_and_failures_stop_no_other(tmp_path):
    claim = (
        "import os, sys, time, pathlib; gpu = os.environ['CUDA_VISIBLE_DEVICES']; "
        "mark = pathlib.Path(sys.argv[1], gpu); mark.mkdir(); time.sleep(0.2); mark.rmdir(); "
        "print(gpu, file=sys.stderr)"
    )
    commands = [["-c", "raise SystemExit(3)"], ["-c", "import os; os.kill(os.getpid(), 9)"]]
    commands += [["-c", claim, str(tmp_path)]] * 4
    logs = [tmp_path / f"{index}.txt" for index in range(6)]
    assert run_locally(commands, logs, ["4", "7"]) == ["exit status 3", "killed by SIGKILL", *[None] * 4]
    assert {log.read_text() for log in logs[2:]} == {"4\n", "7\n"}


def test_submitit_runs_jobs_and_requeues_one_that_is_warned(pair, tmp_path, monkeypatch):
    """Once the run has logged a step, it sends its task the signal that Slurm sends before a timeout."""
    pytest.importorskip("submitit")
    monkeypatch.chdir(ROOT)
    warning_once = f"""
import os, pathlib, runpy, signal, time
from common.training.trainer import Trainer
step, mark = Trainer.step, pathlib.Path({str(tmp_path / "warned")!r})
def warning_step(*arguments):
    if not mark.exists():
        mark.touch()
        os.kill(os.getppid(), signal.SIGUSR2)
        time.sleep(1)
    return step(*arguments)
Trainer.step = warning_step
runpy.run_module("benchmarks.run", run_name="__main__")
"""
    commands = [
        ["-c", warning_once, *tiny_flags("source-only", pair, tmp_path / "runs")],
        ["-c", "raise SystemExit(3)"],
    ]
    options = {"cluster": "local", "gpus_per_node": 0, "timeout_min": 10}
    assert run_on_slurm(commands, tmp_path / "slurm", options) == [None, "exit status 3"]
    assert Record.load(next(tmp_path.rglob("record.json"))).steps == 6
    assert any("Resuming at step" in log.read_text() for log in (tmp_path / "slurm").glob("*.err"))


def test_an_unknown_slurm_option_is_refused(tmp_path):
    pytest.importorskip("submitit")
    with pytest.raises(UserError, match="partiton"):
        run_on_slurm([["-c", "pass"]], tmp_path, {"cluster": "local", "partiton": "gpu"})
