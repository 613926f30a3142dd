"""The names of a corpus's splits, which later phases use to ask for the one that they read."""

SPLIT_COLUMN = "corpus_split"
TRAIN = "train"
HELD_OUT = "held_out"
