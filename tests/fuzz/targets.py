"""What the parsers must do with any input: give a result or a PreregError, and soon. Each says which.

`test_parsers.py` feeds these seeded inputs. For coverage-guided fuzzing, install atheris and run:

    python tests/fuzz/targets.py plan|rule|record -max_total_time=60
"""

import json
import sys
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["prereg"]) if __name__ == "__main__" else nullcontext():
    from msgspec import Raw
    from msgspec.structs import replace

    from prereg.analyses.rules.shapes import check_rule
    from prereg.analyses.rules.syntax import RuleError, normalise
    from prereg.audit.lineage_audit import LineageAudit
    from prereg.audit.replay import Replay
    from prereg.audit.views.rows import database_rows
    from prereg.errors import PreregError
    from prereg.ledger.chain import read_chain
    from prereg.registry.checks.prelaunch import check_plan
    from prereg.registry.format.validation import check_stored
    from prereg.registry.planfile.document import Document
    from prereg.registry.planfile.schema import validate
    from prereg.registry.resolver.decisions import rule_symbols
    from prereg.registry.resolver.plan import resolve
    from prereg.registry.resolver.surroundings import Surroundings
    from prereg.report.documents.ledger_page import render_sections
    from prereg.report.summary.builder import summarise
    from prereg.report.terminal.audit import show_audit
    from prereg.report.terminal.screen import Screen

ROOT = Path(__file__).parents[2]
PLANS = [
    file.read_bytes()
    for file in sorted(ROOT.glob("src/prereg/authoring/templates/*/analyses/*.yaml"))
    if file.stem != "full"
]
ODD = [
    None,
    "",
    "x",
    "0",
    "-1",
    "1e999",
    "nan",
    "{arm}",
    "a\nb",
    "é",
    "../x",
    "9" * 30,
    [],
    {},
    ["x"],
    [[]],
    {"x": "y"},
    {"": ""},
]
ODD_STORED = [*ODD, 0, -1, 2**70, 1e308, 0.5, True]
WORDS = [
    *"()[],.<>+-*/'\"\\\0 0",
    "lift",
    "min_lift",
    "judge_lift",
    ".low",
    ".p",
    "count(",
    "all(",
    "spearman(",
    "abs(",
    "min(",
    "mean(",
]
WORDS += [
    " and ",
    " or ",
    "not ",
    ">=",
    "==",
    "**",
    "1e999",
    "9",
    "0.5",
    '["villain"]',
    "lambda:",
    " if ",
    "é",
    "1j",
    "\n",
    "f'{",
    "None",
]


def mutated(value, data, odd):
    """Every five bytes remove a part of `value`, or replace it by something odd or by another part."""
    for start in range(0, min(len(data), 15) - 4, 5):
        places, queue = [], [value]
        for node in queue:
            for key in node if isinstance(node, dict) else range(len(node)):
                places.append((node, key))
                queue += [node[key]] if isinstance(node[key], dict | list) else []
        if not places:
            break
        (node, key), (other, other_key) = (
            places[int.from_bytes(data[at : at + 2]) % len(places)] for at in (start, start + 2)
        )
        if (how := data[start + 4]) < 32:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(odd[how % len(odd)] if how < 160 else other[other_key]))
    return value


def resolved(content):
    document = Document(content, "plan.yaml")
    found, smoke = resolve(validate(document), document, Surroundings())
    check_plan(found, document, Path("/nowhere"), None)
    return found, smoke


@cache
def written(number):
    return json.dumps(Document(PLANS[number], "").data)


def plan(data):
    """Either damaged text, or sound YAML with odd parts. What registers must be what a reader accepts."""
    choice = data[0] if data else 0
    if choice < 64:
        text, at = PLANS[choice % len(PLANS)], int.from_bytes(data[1:3])
        content = text[: at % len(text)] + data[4:] + text[at % len(text) + sum(data[3:4]) % 8 :]
    else:
        content = json.dumps(mutated(json.loads(written(choice % len(PLANS))), data[1:], ODD)).encode()
    with suppress(PreregError):
        check_stored(*resolved(content))
        return True
    return False


@cache
def names():
    return rule_symbols(
        resolved(next(ROOT.glob("src/prereg/authoring/templates/personas/*/*.yaml")).read_bytes())[0]
    )


def rule(data):
    """A rule that is accepted means the same once it is tidied for storing."""
    text = (
        data[1:].decode(errors="replace")
        if data[:1] == b"\0"
        else "".join(WORDS[byte % len(WORDS)] for byte in data)
    )
    try:
        shape = check_rule(text, names())
    except RuleError:
        return False
    assert check_rule(normalise(text), names()) == shape
    assert normalise(normalise(text)) == normalise(text)
    return True


@cache
def ledger():
    study = ROOT / "tests/formats/1"
    return read_chain(
        {str(file.relative_to(study)): file.read_bytes() for file in study.glob("ledger/*/*/*")}
    ).records


def record(data):
    """A well-hashed record with an odd body, which anyone can write."""
    records = list(ledger())
    at = int.from_bytes(data[:2]) % len(records)
    body = mutated(json.loads(bytes(records[at].body)), data[2:], ODD_STORED)
    records[at] = replace(records[at], body=Raw(json.dumps(body).encode()))
    with suppress(PreregError):
        replay = Replay(records)
        lineage_audits = {key: LineageAudit(replay, lineage) for key, lineage in replay.lineages.items()}
        for lineage_audit in lineage_audits.values():
            show_audit(Screen(), summarise(lineage_audit))
        render_sections(replay, replay.entries)
        list(map(list, database_rows(replay, lineage_audits).values()))
        return True
    return False


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-max_len=40", "-timeout=20", *sys.argv[2:]], globals()[sys.argv[1]])
    atheris.Fuzz()
