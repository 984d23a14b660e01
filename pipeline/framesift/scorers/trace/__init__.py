"""TRACE (arXiv 2511.00580), as docs/methods.md reconstructs it: arrays in, arrays out."""
