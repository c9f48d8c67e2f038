"""Export a checkpoint's detector to ONNX, and check the file against PyTorch in onnxruntime."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import numpy as np

from benchmarks import cli
from common.runtime.errors import UserError
from common.runtime.files import atomic_write
from common.runtime.progress import log

OUTPUTS = ["boxes", "scores", "embeddings", "query_embeddings"]
TOLERANCE = 1e-3  # on an embedding's entries


def export(checkpoint: Path, out: Path, method: str | None = None) -> float:
    """Returns the largest difference from PyTorch's query embeddings, on made-up images of two sizes."""
    if out.resolve() == checkpoint.resolve():
        raise UserError(f"{out}: --out would overwrite the checkpoint")
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("exporting needs the extra 'onnx': pip install '.[onnx]'")
    import onnxruntime
    import torch

    from benchmarks.runs.saved_models import load_detector
    from common.inference.portable import PortableDetector

    model = PortableDetector(load_detector(checkpoint, torch.device("cpu"), method)).eval()
    config, draws = model.detector.config, torch.Generator().manual_seed(0)
    queries = torch.tensor([[10.0, 10, 50, 100], [60, 20, 90, 110]])
    images = [torch.randint(256, (*size, 3), generator=draws, dtype=torch.uint8) for size in ((200, 300), (333, 170))]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    free = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (images[0], queries),
            dynamic_shapes=({0: free, 1: free}, {0: free}),
            output_names=OUTPUTS,
            verbose=False,
        )
    assert program is not None
    sizes = {"short_side": config.short_side, "long_side": config.long_side, "enlarge": config.enlarge}
    program.model.metadata_props["resize"] = json.dumps(sizes)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold this machine's paths
    content = program.model_proto.SerializeToString()

    session, worst = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]), 0.0
    for image in images:
        found = session.run(OUTPUTS[3:], {"image": image.numpy(), "query_boxes": queries.numpy()})[0]
        worst = max(worst, float(np.abs(found - model(image, queries)[3].numpy()).max()))
    if not worst < TOLERANCE:
        raise UserError(f"{checkpoint}: its ONNX graph differs from PyTorch by {worst:.2g}, so it was not written")
    with atomic_write(out) as file:
        file.write(content)
    return worst


def main() -> None:
    parser = cli.Parser("export", __doc__)
    parser.add_argument("--checkpoint", required=True, type=Path, metavar="FILE", help="a run's checkpoint.pt")
    parser.add_argument("--out", type=Path, metavar="FILE", help="(default: beside the checkpoint, as .onnx)")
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
