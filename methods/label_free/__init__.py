"""A model for one's own footage, which needs no annotation and no source."""

from methods.label_free.method import LabelFree, LabelFreeConfig

__all__ = ["LabelFree", "LabelFreeConfig"]
