"""Frames and timestamps, and the clips that encoders take from them."""
