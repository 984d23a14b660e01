"""An encoder and a scorer for framesift, to copy from."""
