"""Pages and pictures that open from disk, with no server and no network."""
