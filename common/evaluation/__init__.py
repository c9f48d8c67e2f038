"""Predictions and their scores. Nothing here imports torch."""
