"""Clustering embeddings by k-reciprocal Jaccard distance, in memory that grows with N and not N squared."""

from common.clustering.clusterers import HDBSCANClusterer, SelfPacedClusterer

__all__ = ["HDBSCANClusterer", "SelfPacedClusterer"]
