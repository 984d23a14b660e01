"""What is in an archive, and how to read it in place."""
