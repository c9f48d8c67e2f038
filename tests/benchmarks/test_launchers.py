from benchmarks.sweeps.launchers import run_locally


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
