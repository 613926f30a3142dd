"""Reading the end of a task's log, to show it to the user."""

from pathlib import Path

from prereg.ledger.secrets.search import without_secrets

_MOST_BYTES_READ = 8192


def log_tail(log: Path, count: int) -> list[str]:
    """Return the last `count` lines that are not blank, with any secret masked."""
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _MOST_BYTES_READ))
        text = without_secrets(file.read().decode(errors="replace"))
    lines = [line for line in text.splitlines() if line.strip()]
    return lines[-count:]
