"""Predictions and their scores. Only `inference` imports torch."""
