"""Features and scores to and from the .npy files that other code bases use."""
