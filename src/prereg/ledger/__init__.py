"""Records, hashes, appending, verifying and git. Knows nothing of plans."""
