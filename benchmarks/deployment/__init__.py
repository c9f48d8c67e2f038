"""Using a trained model: the gallery index, export and the conversion of released checkpoints."""
