"""Scoring a saved model, and pictures of what it gets right and wrong."""
