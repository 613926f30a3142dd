"""The commands under `prereg artifacts`, for the outputs that are kept out of git."""
