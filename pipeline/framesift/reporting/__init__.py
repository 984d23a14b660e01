"""Pages and pictures. They need no network, and the report opens from disk."""
