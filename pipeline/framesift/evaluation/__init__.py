"""Annotations, labels and metrics."""
