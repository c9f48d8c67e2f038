"""Real submitit and real signals, on stand-ins for Slurm's programs."""

import json
import os

import pytest

from benchmarks.runs.records import Record
from benchmarks.sweeps.preparation import settings_for_nodes
from benchmarks.sweeps.slurm import run_on_slurm
from benchmarks.sweeps.slurm_options import asks_for_gpu, parse_options, with_defaults
from common.runtime.errors import UserError
from tests import mock_slurm
from tests.helpers import ROOT, tiny_flags

submitit = pytest.importorskip("submitit")

# It has Slurm's signal sent in mid-work, and notes whether it got to save and was started again.
SIGNALLED_WORK = """
import os, pathlib, signal, sys
from common.runtime.stopping import INTERRUPTED, deferred_stop
diary, name, receiver = pathlib.Path(sys.argv[1]), *sys.argv[2:]
if diary.exists():
    diary.write_text(diary.read_text() + ", resumed")
    sys.exit()
with deferred_stop() as asked:
    os.kill({"task": os.getppid(), "all": -os.getppid(), "command": os.getpid()}[receiver], signal.Signals[name])
    diary.write_text("saved" if asked.wait(60) else "never asked")
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    os._exit(INTERRUPTED)
"""


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    mock_slurm.install(tmp_path / "mock", monkeypatch)
    monkeypatch.chdir(ROOT)
    submitit.SlurmJob.watcher.clear()
    return tmp_path / "mock"


def test_whichever_process_gets_whichever_signal_the_work_is_saved_and_requeued(slurm, tmp_path):
    cases = [(name, receiver) for name in ("SIGTERM", "SIGUSR2") for receiver in ("task", "all", "command")]
    diaries = [tmp_path / "-".join(case) for case in cases]
    commands = [["-c", SIGNALLED_WORK, str(diary), *case] for diary, case in zip(diaries, cases, strict=True)]
    failures = run_on_slurm([*commands, ["-c", "raise SystemExit(3)"]], tmp_path / "logs", {})
    assert failures == [*[None] * 6, "exit status 3"]
    assert [diary.read_text() for diary in diaries] == ["saved, resumed"] * 6


@pytest.mark.parametrize(
    ("shown", "outcome", "failure"),
    [
        ("JobState=COMPLETING PreemptTime=None", "saved", "job 77 did not complete"),
        ("JobState=COMPLETING PreemptTime=2027-01-05T10:00:00", "saved, resumed", None),
    ],
)
def test_a_cancelled_job_saves_and_stays_cancelled(slurm, tmp_path, monkeypatch, shown, outcome, failure):
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)
    (slurm / "shown.txt").write_text(shown)
    diary = tmp_path / "diary"
    assert run_on_slurm([["-c", SIGNALLED_WORK, str(diary), "SIGTERM", "all"]], tmp_path / "logs", {}) == [failure]
    assert diary.read_text() == outcome


def test_a_run_that_is_warned_in_its_first_step_resumes_after_it(slurm, pair, tmp_path):
    warning_once = f"""
import os, pathlib, runpy, signal
from common.training.trainer import Trainer
step, mark = Trainer.step, pathlib.Path({str(tmp_path / "warned")!r})
def warning_step(*arguments, **options):
    if not mark.exists():
        mark.touch()
        os.killpg(os.getppid(), signal.SIGUSR2)
    return step(*arguments, **options)
Trainer.step = warning_step
runpy.run_module("benchmarks.run", run_name="__main__")
"""
    command = ["-c", warning_once, *tiny_flags("source-only", pair, tmp_path / "runs", steps_per_epoch=3, epochs=1)]
    assert run_on_slurm([command], tmp_path / "logs", {}) == [None]
    assert Record.load(next(tmp_path.rglob("record.json"))).steps == 3
    assert "Resuming at step 2" in next((tmp_path / "logs").glob("*.err")).read_text()


def test_options_reach_slurm_as_typed_and_the_enclosing_job_does_not(slurm, tmp_path, monkeypatch):
    enclosing = {"SLURM_JOB_ID": "5", "SLURM_MEM_PER_CPU": "9", "SLURM_PROCID": "3", "CUDA_VISIBLE_DEVICES": "6"}
    site = {"SLURM_CONF": "/etc/slurm.conf", "SBATCH_ACCOUNT": "vision"}
    for name, value in (enclosing | site).items():
        monkeypatch.setenv(name, value)
    words = [
        "slurm_setup=export FIRST='a b'",
        "slurm_setup=export SECOND=$FIRST,c",
        "slurm_srun_args=--cpu-bind=none --mpi=none",
        "slurm_exclusive=False",
        "stderr_to_stdout=False",
        "slurm_gres=gpu:a100:1",
        "slurm_account=0042",
        "slurm_additional_parameters=tmp=20G",
        "mem_gb=1.5",
    ]
    command = ["-c", "import os; assert os.environ['SECOND'] == 'a b,c'"]
    assert run_on_slurm([command], tmp_path / "logs", parse_options(words)) == [None]

    script = (slurm / "script.sh").read_text()
    for flag in ("--gres=gpu:a100:1", "--account=0042", "--tmp=20G", "--mem=1536MB", "--cpus-per-task=8"):
        assert f"#SBATCH {flag}\n" in script
    assert "--exclusive" not in script and "--gpus-per-node" not in script
    assert {"--cpu-bind=none", "--mpi=none"} <= set(json.loads((slurm / "srun.json").read_text()))
    submitted_with = json.loads((slurm / "environment.json").read_text())
    assert not enclosing.keys() & submitted_with.keys() and site.items() <= submitted_with.items()
    assert enclosing.items() <= os.environ.items()


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("partiton=gpu", "partiton"),
        ("slurm_partition", "KEY=VALUE"),
        ("slurm_use_srun=maybe", "True or False"),
        ("slurm_time=1:00:00", "minutes"),
        ("nodes=2", "one node"),
        ("slurm_srun_args='--open", "closing quotation"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_submitted(slurm, tmp_path, word, cause):
    with pytest.raises(UserError, match=cause):
        run_on_slurm([["-c", "pass"]], tmp_path / "logs", parse_options([word]))
    assert not (slurm / "script.sh").exists()


def test_a_default_gives_way_to_another_request_for_its_resource():
    options = with_defaults(parse_options(["slurm_mem_per_cpu=4G", "slurm_additional_parameters=--gpus=1"]))
    assert not {"mem_gb", "gpus_per_node"} & options.keys() and asks_for_gpu(options)
    assert not asks_for_gpu(parse_options(["gpus_per_node=0"]))


def test_a_login_node_does_not_choose_the_precision_for_the_gpus():
    assert settings_for_nodes({}, {}) == {"precision": "bf16"}
    assert settings_for_nodes({"precision": "fp16"}, {}) == {"precision": "fp16"}
    assert settings_for_nodes({}, None) == settings_for_nodes({}, {"gpus_per_node": 0}) == {}
