"""Extraction: the plan, the workers, and their decoder processes."""
