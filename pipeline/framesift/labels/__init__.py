"""What people say about videos: annotations, splits and names."""
