"""Pictures of what a model gets right and wrong."""
