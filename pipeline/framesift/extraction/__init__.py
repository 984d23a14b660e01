"""Video in, feature rows out: planning, decoder processes, batches and spans."""
