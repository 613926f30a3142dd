"""Adapters from elsewhere do not say what they were trained on, so the full plan checks that here."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path


def plain(prompt: str) -> str:
    """Return a prompt without its letter case, spacing and closing punctuation."""
    return " ".join(prompt.casefold().split()).rstrip(".?! ")


def seen_in_training(tests: Path, trained_on: Path) -> Iterator[dict]:
    """Yield, for each test prompt, whether a user says it in any training chat."""
    known = set()
    with trained_on.open(encoding="utf-8-sig") as lines:
        for line in filter(str.strip, lines):
            turns = json.loads(line)["messages"]
            known.update(plain(turn["content"]) for turn in turns if turn["role"] == "user")
    if not known:
        raise ValueError(f"{trained_on} has no turn of a user.")
    with tests.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            yield {"id": row["id"], "seen": plain(row["prompt"]) in known}
