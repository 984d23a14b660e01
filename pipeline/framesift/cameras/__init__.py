"""Which camera a video is from, and when it began."""
