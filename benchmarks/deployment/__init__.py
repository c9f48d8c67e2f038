"""Using a model: indexing and searching a gallery, and converting released checkpoints."""
