"""What a gate or a hypothesis concluded, by what rule and on what numbers, in whole sentences."""

from prereg.analyses.estimate import Value
from prereg.analyses.rules.syntax import OTHERWISE
from prereg.report.summary.structs import GATE_OUTCOME, Reading, RuleStep
from prereg.report.wording.estimates import describe_interval, describe_number, group_name
from prereg.report.wording.sentences import series
from prereg.words import figure, plural

_MOST_LISTED_VALUES = 4
_MOST_READINGS = 6


def explain_rules(steps: list[RuleStep], plan: str) -> str:
    """Return the rules that were tried, if any was. `plan` is what to call the plan that has them."""
    tried = [step for step in steps if step.words]
    if not tried:
        return ""
    if tried[0].outcome == GATE_OUTCOME:
        return f"{plan} lets it pass if {tried[0].words}."
    last = steps[-1]
    clauses = [f"“{step.outcome}” if {step.words}" for step in tried]
    fallback = f"; and otherwise “{last.outcome}”" if last.rule == OTHERWISE else ""
    return f"{plan} says {'; or else '.join(clauses)}{fallback}."


def describe_readings(readings: list[Reading], opening: str = "The") -> list[str]:
    """Return a sentence on each estimate: what it measures, and how it came out."""
    lines = []
    for reading in readings[:_MOST_READINGS]:
        subject = f"{opening} estimate {reading.estimate} (the {reading.definition})"
        lines.append(f"{subject} {_describe_values(reading)}{_missing(reading)}.")
    if readings[_MOST_READINGS:]:
        lines.append(f"It also reads {series([item.estimate for item in readings[_MOST_READINGS:]])}.")
    return lines


def _describe_values(reading: Reading) -> str:
    values = reading.values
    if not values:
        return "has no value for the group that the rule names"
    has_intervals = any(value.has_interval for value in values)
    if len(values) > _MOST_LISTED_VALUES:
        return _describe_range(reading) + ("" if has_intervals else ", with no intervals")
    texts: list[str] = []
    for value in values:
        texts.append(_describe_value(value, reading.unit, "" if texts else f"{_interval_name(reading)} "))
    is_known = any(value.value is not None for value in values)
    return f"is {series(texts)}" + (", with no interval" if is_known and not has_intervals else "")


def _describe_value(value: Value, unit: str | None, interval_name: str) -> str:
    text = describe_number(value, unit)
    if value.group:
        text += f" for {group_name(value.group)}"
    if value.value is None:
        return f"{text} ({value.note})" if value.note else text
    interval = describe_interval(value)
    return f"{text} ({interval_name}{interval})" if interval else text


def _describe_range(reading: Reading) -> str:
    """Give the lowest and the highest of many groups."""
    known = [value for value in reading.values if value.value is not None]
    groups = plural(len(reading.values), "group")
    if not known:
        return f"is unknown in all {groups}"
    known.sort(key=lambda value: value.value or 0.0)
    lowest = _describe_value(known[0], reading.unit, f"{_interval_name(reading)} ")
    unknown = len(reading.values) - len(known)
    rest = f", and is unknown in {unknown:,}" if unknown else ""
    return f"ranges over {groups} from {lowest} to {_describe_value(known[-1], reading.unit, '')}{rest}"


def _interval_name(reading: Reading) -> str:
    return f"{'adjusted ' if reading.is_adjusted else ''}{figure(reading.level * 100, 6)}% interval"


def _missing(reading: Reading) -> str:
    count = sum(value.missing for value in reading.values if value.value is not None)
    return f", leaving out {plural(count, 'missing value')}" if count else ""
