import json

import numpy as np

from common.data import builtin, cache
from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.scenes import box_iou
from tests.helpers import ROOT


def test_the_pair_is_a_real_test_and_is_frozen(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path)
    frozen = json.loads((ROOT / f"tests/data/builtin-{builtin.EDITION}.json").read_text())
    for name in builtin.PAIR:
        dataset = open_dataset(name)
        train, protocol = dataset.train_scenes(), dataset.protocol("cross-camera")
        taught, tested = ({int(i) for scene in scenes for i in scene.identities} for scenes in (train, protocol.scenes))
        assert taught & tested == {-1}
        assert len(taught) > 100
        assert dataset.synthetic
        assert len({scene.frame.camera for scene in train}) == 4
        assert sum(np.triu(box_iou(scene.boxes[:, None], scene.boxes), 1).max() > 0.1 for scene in train) > 20
        assert (
            float(sum(scene.boxes.sum(dtype=np.float64) for scene in train + protocol.scenes)) == frozen[name]["boxes"]
        )
        colours = [read_image(scene.frame.path).mean((0, 1)) for scene in (train[0], protocol.scenes[-1])]
        np.testing.assert_allclose(colours, frozen[name]["colours"], atol=0.3)
