"""Stand-ins for sbatch, srun, scontrol and sacct, which run real batch scripts on this machine.

Run as a script, this file is the program that its first argument names. Its state is in the folder $MOCK_SLURM.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

JOB = "77"


def install(folder: Path, monkeypatch) -> None:
    folder.mkdir()
    for program in ("sbatch", "srun", "scontrol", "sacct"):
        (folder / program).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", __file__, program])} "$@"\n')
        (folder / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MOCK_SLURM", str(folder))


def sbatch(state: Path, script: str) -> None:
    """Start a controller for each task, which runs the script again whenever the task was requeued."""
    text = Path(script).read_text()
    (state / "script.sh").write_text(text)
    (state / "environment.json").write_text(json.dumps(dict(os.environ)))
    array = re.search(r"--array=0-(\d+)", text)
    for task in range(int(array[1]) + 1) if array else [None]:
        variables = {"SLURM_JOB_ID": JOB}
        if array:
            variables |= {"SLURM_ARRAY_JOB_ID": JOB, "SLURM_ARRAY_TASK_ID": str(task)}
        job = f"{JOB}_{task}" if array else JOB
        (state / f"{job}.state").write_text("RUNNING")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [sys.executable, "-S", __file__, "control", job]
        subprocess.Popen(command, env=os.environ | variables, start_new_session=True, **quiet)
    print(f"Submitted batch job {JOB}")


def control(state: Path, job: str) -> None:
    requeued = state / f"{job}.requeued"
    while True:
        subprocess.run(["bash", state / "script.sh"], check=False)
        if not requeued.exists():
            break
        requeued.unlink()
    (state / f"{job}.state").write_text("COMPLETED")


def srun(state: Path, *words: str) -> None:
    """Become the task, in a process group of its own, with its output in the file that --error names."""
    (state / "srun.json").write_text(json.dumps(words))
    name = words[words.index("--error") + 1]
    for pattern, value in (("%j", JOB), ("%A", JOB), ("%a", os.environ.get("SLURM_ARRAY_TASK_ID", "")), ("%t", "0")):
        name = name.replace(pattern, value)
    log = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.setpgid(0, 0)
    os.execv(sys.executable, words[words.index(sys.executable) :])


def scontrol(state: Path, verb: str, *words: str) -> None:
    if verb == "requeue":
        (state / f"{words[0]}.requeued").touch()
    else:
        shown = state / "shown.txt"
        print(shown.read_text() if shown.exists() else "JobState=RUNNING Reason=None")


def sacct(state: Path, *_words: str) -> None:
    print("JobID|State|NodeList", *(f"{path.stem}|{path.read_text()}|here" for path in state.glob("*.state")), sep="\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(os.environ["MOCK_SLURM"]), *sys.argv[2:])
