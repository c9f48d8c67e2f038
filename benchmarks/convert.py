"""Convert a checkpoint of the released DAPS, DDAM-PS, FOUS or DSCA, so that `evaluate` can score it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.deployment.release_keys import our_key
from common.network.config import NetworkConfig
from common.runtime.errors import UserError, reading, some
from common.runtime.progress import log
from methods import find_method

# Where a release's network differs from our default for that method.
RELEASES: dict[str, dict[str, Any]] = {"daps": {}, "ddam": {}, "fous": {"attention": "cbam"}, "dsca": {}}


def convert(method: str, released: Path, out: Path) -> None:
    """Write a released checkpoint in our format. A key that is unknown, missing or of another shape is an error."""
    if out.exists():
        raise UserError(f"{out}: it exists already. Choose another --out, or remove it.")

    from common.runtime.streams import Streams
    from common.training.checkpoint import Checkpoint, load_tensors

    content = load_tensors(released)
    method_class, network = find_method(method), NetworkConfig(weights="none")
    config = method_class.Config(**RELEASES[method])
    detector = method_class.build_detector(config, network, Streams(0))
    detector.tested_with = "target"
    state = detector.state_dict()
    missing, unknown, misshapen = set(state) - {"_extra_state"}, [], []
    with reading(released, "released checkpoint"):
        for key, tensor in content["model"].items():
            ours = our_key(key, method)
            if ours in missing:
                missing.remove(ours)
                shape = state[ours].shape
                if tensor.shape not in (shape, (*shape, 1, 1)):  # a 1x1 convolution is a linear layer here
                    misshapen.append(f"{key} {tuple(tensor.shape)}")
                else:
                    state[ours] = tensor.reshape(shape).to(state[ours].dtype)
            elif ours is not None:
                unknown.append(key)
    faults = {"unknown keys": unknown, "missing (by our names)": sorted(missing), "of another shape": misshapen}
    if listed := [f"{fault}: {some(keys, 25)}" for fault, keys in faults.items() if keys]:
        raise UserError(f"{released}: not a checkpoint of the released {method_class.title}. " + "; ".join(listed))
    weights = {f"detector.{key}": value for key, value in state.items()}
    Checkpoint(method, asdict(network) | asdict(config), weights).save(out)


def main() -> None:
    parser = cli.Parser("convert", __doc__)
    parser.add_argument("--method", required=True, choices=RELEASES, help="the released code that wrote the checkpoint")
    parser.add_argument("--checkpoint", required=True, type=Path, metavar="FILE", help="the released .pth file")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the checkpoint to write")
    parser.add_json()
    arguments = parser.parse_args()
    convert(arguments.method, arguments.checkpoint, arguments.out)
    log.info("Wrote %s", arguments.out)
    if arguments.json:
        cli.print_json({"method": arguments.method, "checkpoint": str(arguments.out)})


if __name__ == "__main__":
    cli.launch(main)
