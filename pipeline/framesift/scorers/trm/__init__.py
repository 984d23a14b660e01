"""TRM/ESM (arXiv 2609.05066), as docs/methods.md reconstructs it: tensors in, tensors out."""
