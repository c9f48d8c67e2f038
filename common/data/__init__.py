"""Datasets on disk, as plain records. Only `batches` imports torch."""
