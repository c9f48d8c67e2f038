"""Backbone families against timm's own feature maps, and weights as other projects save them."""

from dataclasses import replace

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from common.network.backbone import build_backbone
from common.network.bottleneck import is_plain_bottleneck
from common.network.boxes import RoIs
from common.network.classifiers import check_backbone
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.folding import fold_norms
from common.network.norm import BatchNorm
from common.network.pooling import FeatureMap
from common.network.tiny_conv import TinyDepthwiseConv, suit_tiny_maps
from common.runtime.errors import UserError
from common.runtime.streams import Streams

NETWORK = NetworkConfig("resnet18", "none", roi_size=(4, 4))


@pytest.mark.parametrize("name", ["resnet10t", "convnext_atto", "regnetx_002", "mambaout_femto", "lcnet_050"])
def test_the_folded_stages_compute_timms_feature_maps(name, tmp_path):
    torch.manual_seed(0)
    model, images = timm.create_model(name).eval(), torch.randn(1, 3, 64, 96)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 1), nn.init.normal_(norm.running_mean, std=0.1)
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    backbone, last_stage, channels = build_backbone(
        replace(NETWORK, backbone=name, weights=str(tmp_path / "weights.safetensors"))
    )
    assert all(type(layer) is BatchNorm for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d))
    fold_norms(nn.ModuleList([backbone, last_stage]).eval())
    with torch.no_grad():
        *_, stride_16, stride_32 = model.forward_intermediates(images, intermediates_only=True)
        assert_close(backbone(images), stride_16, atol=1e-4, rtol=1e-3)
        assert_close(last_stage(stride_16), stride_32, atol=1e-4, rtol=1e-3)
    assert (backbone.channels[-1], channels) == (stride_16.shape[1], stride_32.shape[1])


def test_swin_is_timms_takes_an_inserted_block_and_bears_an_image_without_people():
    detector = Detector(replace(NETWORK, backbone="swin"), Streams(0)).eval()
    with Streams(0, "backbone").initialising():
        model = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0, strict_img_size=False).eval()
    images, inserted = torch.randn(1, 3, 64, 96), nn.Conv2d(192, 192, 1)
    with torch.no_grad():
        maps = detector.backbone(images)
        assert_close(detector.stage2(maps), model.forward_features(images).amax((1, 2)))
        detector.backbone.insert(1, 2, inserted)
        assert not torch.allclose(detector.backbone(images), maps)
    assert not set(inserted.parameters()) & set(detector.pretrained_parameters())
    nobody = RoIs(torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64))
    assert detector.stage2.from_map(FeatureMap(maps, torch.zeros(1, 4)), nobody).shape == (0, 768)


@pytest.mark.parametrize(
    ("name", "plain"), [("resnet50", True), ("resnext50_32x4d", True), ("resnet50d", False), ("seresnet50", False)]
)
def test_only_plain_bottlenecks_take_the_shortcut(name, plain):
    with torch.device("meta"):
        assert is_plain_bottleneck(timm.create_model(name).layer4[0]) == plain


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet5O", "no model of this name. Did you mean resnet50"),
        ("resnet18.nonsense", "no weights with this tag"),
        ("vit_tiny_patch16_224", r"strides of its feature maps are \[16\]. A backbone needs four stages"),
        ("maxvit_pico_rw_256", "must be divisible by window"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(name, cause):
    with pytest.raises(UserError, match=f"--backbone {name}.*{cause}"):
        check_backbone(name, "imagenet", (4, 4))


@pytest.fixture(scope="module")
def resnet_weights():
    return torchvision.models.resnet18().state_dict()


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def as_moco_saves(weights):
    features = {key: value for key, value in weights.items() if not key.startswith("fc.")}
    state = prefixed("module.encoder_q.", features | {"fc.0.weight": torch.zeros(8, 8)})
    state |= prefixed("module.encoder_k.", {key: value * 0 for key, value in features.items()})
    return {"epoch": 200, "arch": "resnet18", "state_dict": state | {"module.queue": torch.zeros(8, 4)}}


LAYOUTS = {
    "plain": lambda weights: weights,
    "DataParallel": lambda weights: prefixed("module.", weights),
    "MoCo": as_moco_saves,
    "re-ID toolbox": lambda weights: {"model": prefixed("backbone.", weights) | {"heads.weight": torch.zeros(2)}},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_local_weights_load_whole_or_not_at_all(layout, resnet_weights, tmp_path):
    network, key = replace(NETWORK, weights=str(tmp_path / "weights.pth")), "layer4.1.conv2.weight"
    torch.save(layout(resnet_weights), network.weights)
    assert torch.equal(build_backbone(network)[1][1].conv2.weight, resnet_weights[key])

    torch.save(
        layout({name.replace(key, "layer5.weight"): value for name, value in resnet_weights.items()}), network.weights
    )
    with pytest.raises(UserError, match=rf"weights\.pth: .*lacks {key}; it has the unknown keys layer5\.weight"):
        build_backbone(network)


@pytest.mark.parametrize(("height", "width", "stride"), [(3, 2, 1), (4, 3, 2), (1, 1, 1)])
def test_the_depthwise_convolution_for_tiny_maps_is_the_plain_one(height, width, stride):
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(8, 8, 5, stride, 2, groups=8, bias=False), torch.randn(3, 8, height, width).requires_grad_()

    def output_and_gradients():
        output = layer(maps)
        return output, torch.autograd.grad(output.square().sum(), [maps, layer.weight])

    plain = output_and_gradients()
    suit_tiny_maps(layer)
    assert type(layer) is TinyDepthwiseConv
    assert_close(output_and_gradients(), plain)


def test_folding_leaves_no_norm_in_mobilenet():
    backbone, last_stage, _ = build_backbone(replace(NETWORK, backbone="mobilenet"))
    suit_tiny_maps(last_stage)
    parts = nn.ModuleList([backbone, last_stage]).eval()
    fold_norms(parts)
    assert not [layer for layer in parts.modules() if isinstance(layer, BatchNorm)]
