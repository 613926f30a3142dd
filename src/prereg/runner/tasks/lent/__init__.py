"""This folder is put on the PYTHONPATH of a phase that has its own environment, to lend it prereg."""
