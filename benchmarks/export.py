"""Export a checkpoint's detector to ONNX, and check the file against PyTorch in onnxruntime."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks import cli
from common.runtime.errors import UserError
from common.runtime.files import atomic_write
from common.runtime.progress import log

if TYPE_CHECKING:
    from torch import Tensor

    from common.inference.portable import PortableDetector

OUTPUTS = ["boxes", "scores", "embeddings", "query_embeddings"]
TOLERANCE = 1e-3  # on an embedding's entries


def export(checkpoint: Path, out: Path, method: str | None = None) -> float:
    """Write the ONNX file, and return the largest difference between its query embeddings and PyTorch's.

    They are compared on random images of two sizes, which shows that the graph has not kept the first one's size.
    """
    if out.resolve() == checkpoint.resolve():
        raise UserError(f"{out}: --out would overwrite the checkpoint")
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("exporting needs the extra 'onnx': pip install '.[onnx]'")
    import onnxruntime
    import torch

    from benchmarks.runs.saved_models import load_detector
    from common.inference.portable import PortableDetector

    model = PortableDetector(load_detector(checkpoint, torch.device("cpu"), method)).eval()
    draws = torch.Generator().manual_seed(0)
    images = [torch.randint(256, (*size, 3), generator=draws, dtype=torch.uint8) for size in ((200, 300), (333, 170))]
    queries = torch.tensor([[10.0, 10, 50, 100], [60, 20, 90, 110]])
    content = _traced(model, images[0], queries)

    session, differences = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]), []
    for image in images:
        (exported,) = session.run(["query_embeddings"], {"image": image.numpy(), "query_boxes": queries.numpy()})
        *_, expected = model(image, queries)
        differences.append(np.abs(exported - expected.numpy()))
    largest = float(np.max(differences))
    if not largest < TOLERANCE:
        raise UserError(f"{checkpoint}: its ONNX graph differs from PyTorch by {largest:.2g}, so it was not written")
    with atomic_write(out) as file:
        file.write(content)
    return largest


def _traced(model: "PortableDetector", image: "Tensor", queries: "Tensor") -> bytes:
    """Return the content of an ONNX file that takes images of any size, and any number of queries."""
    import torch

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    free = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model, (image, queries), dynamic_shapes=({0: free, 1: free}, {0: free}), output_names=OUTPUTS, verbose=False
        )
    assert program is not None
    config = model.detector.config
    sizes = {"short_side": config.short_side, "long_side": config.long_side, "enlarge": config.enlarge}
    program.model.metadata_props["resize"] = json.dumps(sizes)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold this machine's paths
    return program.model_proto.SerializeToString()


def main() -> None:
    parser = cli.Parser("export", __doc__)
    parser.add_argument("--checkpoint", required=True, type=Path, metavar="FILE", help="a run's checkpoint.pt")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the file to write (default: the checkpoint's name with .onnx)"
    )
    parser.add_model_options(precision=False)
    parser.add_json()
    arguments = parser.parse_args()
    out = arguments.out or arguments.checkpoint.with_suffix(".onnx")
    difference = export(arguments.checkpoint, out, arguments.method)
    log.info("Wrote %s. Its embeddings are within %.1g of PyTorch's.", out, difference)
    if arguments.json:
        cli.print_json({"onnx": str(out), "largest_difference": difference})


if __name__ == "__main__":
    cli.launch(main)
