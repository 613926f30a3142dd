"""Which try of its question a verdict or an estimate is, and how the others ended."""

from prereg.report.summary.structs import Decision, EstimateTries, OtherTry
from prereg.report.wording.estimates import describe_briefly
from prereg.report.wording.outcomes import describe_verdict_pair
from prereg.report.wording.sentences import Sentence


def tell_tries(tried: Decision | EstimateTries, question: str) -> Sentence:
    """Return the sentence on a question that has other tries. `question` is what to call it."""
    endings = [f"entry {other.entry} {_ending(other)}" for other in tried.other_tries]
    if unlisted := tried.tries - 1 - len(tried.other_tries):
        endings.append(f"and {unlisted:,} more")
    place = f"try {tried.try_number:,} of {tried.tries:,}"
    return Sentence(f"This is {place} at {question}. Other tries: {'; '.join(endings)}.", "tries", "held")


def _ending(other: OtherTry) -> str:
    if not other.values:
        return describe_verdict_pair(other.registered, other.current, other.turn)
    return f"estimated {other.name} at {describe_briefly(other.values)}"
