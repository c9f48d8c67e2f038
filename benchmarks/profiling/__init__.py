"""Measuring a method's FLOPs, time and memory."""
