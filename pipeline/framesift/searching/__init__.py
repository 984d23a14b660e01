"""Finding moments in stored features, by a sentence or a picture."""
