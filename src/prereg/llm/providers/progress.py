"""Showing how many of a journal's requests are answered."""

import time

from prereg.llm.providers.journal import Journal
from prereg.plugins import Job


class ProgressReporter:
    """This reports how many requests are answered. Counting them takes a query, so it does so sparingly."""

    def __init__(self, journal: Journal, job: Job, nouns: str) -> None:
        self._journal = journal
        self._job = job
        self._nouns = nouns
        self._next_due = 0.0

    def report(self, state: str = "") -> None:
        """Report now. `state` says what is being waited for."""
        self._next_due = time.monotonic() + 1
        counts = self._journal.counts()
        self._job.progress(counts.answered, counts.total, f"{self._nouns}; {state}" if state else self._nouns)

    def report_if_due(self) -> None:
        """Report, unless the last report was less than a second ago."""
        if time.monotonic() >= self._next_due:
            self.report()
