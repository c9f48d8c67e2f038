import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from common.data.builtin import PAIR
from common.data.builtin.render import render_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests compare bit for bit, which only a CPU allows. test_cuda.py and the timings get the GPU."""
    config.user_environment = getattr(config, "workerinput", {}).get("environment") or dict(os.environ)
    # Tests keep out of the user's cache, apart from the downloaded weights in it.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(config.rootpath / ".pytest_cache/user-cache")
    # The experiment trackers stay on this machine.
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    if not any("speed" in argument for argument in config.args):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["OMP_NUM_THREADS"] = "1"  # the networks are tiny, and two processes share the tests


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["environment"] = node.config.user_environment


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Two synthetic domains of 6 training and 4 test images. Both number their people from 0."""
    root = tmp_path_factory.mktemp("pair")
    for name, folder in zip(PAIR, ("day", "night"), strict=True):
        render_dataset(name, root / folder, seed=0, splits={"train": (10, 3), "test": (10, 2)})
    return root / "day", root / "night"


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that calls `benchmarks.run` in this process, and returns its exit status, stdout and stderr."""
    from tests.helpers import call  # It imports torch, which must wait for `pytest_configure`.

    return lambda *arguments: call("run", arguments, monkeypatch, capsys)


@pytest.fixture(scope="session")
def real_data():
    if "PERSON_SEARCH_TEST_DATA" not in os.environ:
        pytest.skip("PERSON_SEARCH_TEST_DATA is not set")
    return Path(os.environ["PERSON_SEARCH_TEST_DATA"])


@pytest.fixture(scope="session")
def real_annotations(real_data, tmp_path_factory):
    """A folder with PRW's and CUHK-SYSU's test annotations, and no images."""
    root = tmp_path_factory.mktemp("annotations")
    for name in ("prw", "cuhk"):
        with tarfile.open(real_data / f"scoring/{name}.tar.gz") as archive:
            archive.extractall(root, filter="data")
    return root
