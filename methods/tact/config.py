from dataclasses import dataclass

from common.settings import setting
from methods.dsca.config import ProxyConfig


@dataclass(frozen=True)
class TACTConfig(ProxyConfig):
    image_alignment: bool = setting(False, "the discriminator on the backbone's map")
    instance_alignment: bool = setting(False, "the two discriminators on RoIs")
    inversion: bool = setting(True, "show a quarter of the source's images as negatives, without identities")
    target_statistics: bool = setting(True, "label and test with the backbone's BN statistics of the target", late=True)
    cannot_link: bool = setting(True, "in place of --clusterer, never join two boxes of one image", late=True)
