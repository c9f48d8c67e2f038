"""Tiny stand-ins for a public detector, so that no test downloads one."""

import pytest
import torch


def save_tiny_detector(folder, classes=("car", "person")):
    """Save a randomly initialised YOLOS that calls each of its 6 boxes the last of `classes`, and return `folder`."""
    transformers = pytest.importorskip("transformers")
    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        image_size=[64, 64],
        num_detection_tokens=6,
        id2label=dict(enumerate(classes)),
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.YolosForObjectDetection(config)
        torch.nn.init.normal_(model.vit.embeddings.detection_tokens, std=0.05)
        for layer in model.bbox_predictor.layers:
            torch.nn.init.normal_(layer.weight, std=0.3)
        model.bbox_predictor.layers[-1].bias.copy_(torch.tensor([0, 0, -1.5, 0]))  # upright boxes
        model.class_labels_classifier.layers[-1].bias[len(classes) - 1] = 4
    model.save_pretrained(folder)
    transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}).save_pretrained(folder)
    return folder
