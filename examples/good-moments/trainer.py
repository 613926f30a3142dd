"""Stands in for a LoRA trainer: it writes down its settings, and trains nothing."""

import argparse
import hashlib
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("job", choices=("train", "fingerprint"))
for option in ("--base", "--mix", "--seed", "--steps"):
    parser.add_argument(option)
settings = vars(parser.parse_args())
out = Path(os.environ["PREREG_OUT"])
token_ids = list(b"a chat, as the trainer would tokenise it")

if settings["job"] == "train":
    (out / "adapter.json").write_text(json.dumps(settings))
else:
    (out / "fingerprint.txt").write_text(hashlib.sha256(bytes(token_ids)).hexdigest())
