"""Writes the reference pages for plans and commands, from the schema and the parser.

Run `python docs/generate.py` after changing either. A test fails while a page is out of date.
"""

import re
from argparse import Action, ArgumentParser
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from prereg.analyses.statistics import all_statistics
from prereg.cli.commands import COMMANDS, is_group, load_command
from prereg.cli.parser import EXIT_CODES
from prereg.registry.planfile.schema import PlanModel

Schema = dict[str, Any]
Row = tuple[str, ...]

NOTICE = "<!-- docs/generate.py writes this page. Change the source that it reads, and run it. -->"

PLAN_KEYS_OPENING = """\
This page lists every key of a plan. [Plans](plans.md) explains them by example, and is the place to start.
Where a list of text is wanted, one item may be written without its brackets. The settings under `with` are
listed with each [built-in phase](phases.md)."""

COMMANDS_OPENING = """\
Commands work from anywhere inside a study, or with `-C DIR` from outside it. Data goes to standard output,
and progress and warnings go to standard error. `prereg COMMAND --help` prints the same options as this page.
"""

EXIT_CODES_CLOSING = """\
SIGTERM gives 143. Where several codes apply, the first of 4, 2, 6, 1 and 3 wins. With `--json`, an error
also prints `{"error": …, "exit_code": …}`."""

GUIDES = {
    "follows": "../explanation/deviations.md",
    "adopt": "../how-to/long-studies.md",
    "replicates": "../how-to/long-studies.md",
    "held_out": "../how-to/held-out.md",
    "thresholds": "plans.md",
    "phases": "plans.md",
    "smoke": "../how-to/long-studies.md",
    "resources": "../how-to/clusters.md",
    "columns": "tables.md",
    "expect": "plans.md",
    "stages": "../how-to/stages.md",
    "estimates": "estimates.md",
    "gates": "rules.md",
    "hypotheses": "rules.md",
    "figures": "../how-to/figures.md",
    "prereg archive": "../how-to/archives.md",
    "prereg init": "../how-to/templates.md",
    "prereg check": "checks.md",
    "prereg power": "../how-to/power.md",
    "prereg add entry": "../explanation/deviations.md",
    "prereg add override": "../explanation/deviations.md",
    "prereg add void": "../how-to/long-studies.md",
    "prereg add stop": "../how-to/long-studies.md",
    "prereg run": "../how-to/running.md",
    "prereg reproduce": "../how-to/long-studies.md",
    "prereg gate": "../how-to/pipelines.md",
    "prereg audit": "audit.md",
    "prereg report": "../how-to/reports.md",
    "prereg verify": "../explanation/ledger.md",
    "prereg sql": "database.md",
    "prereg checkpoint": "../how-to/evidence.md",
    "prereg seal": "../how-to/evidence.md",
    "prereg artifacts list": "../how-to/clusters.md",
}
"""The page that explains a key or a command."""

KEY_HEADER = ("Key", "Takes", "Meaning")
TYPE_NAMES = {"string": "text", "integer": "whole number", "boolean": "`true` or `false`"}
SHARED_BY = 3
"""An option that so many commands have, with one meaning, is described only once."""


def table(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def link(heading: str, text: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def see_also(name: str) -> list[str]:
    """Return the paragraph that points to the guide of a key or a command, if it has one."""
    if name not in GUIDES:
        return []
    page = Path(__file__).parent / "reference" / GUIDES[name]
    title = page.read_text().partition("\n")[0].removeprefix("# ")
    return [f"See [{title}]({GUIDES[name]})."]


def type_in_words(schema: Schema, heading: str) -> str:
    """Return what a key takes. A part with keys of its own is a link to the given heading."""
    if "$ref" in schema:
        return link(heading, "keys")
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if option != {"type": "null"}]
        return " or ".join(type_in_words(option, heading) for option in options)
    if schema["type"] == "array":
        return f"list, each with {link(heading, 'keys')}" if part_of(schema) else "list"
    if schema["type"] == "object":
        return f"names, each with {link(heading, 'keys')}" if part_of(schema) else "mapping"
    return TYPE_NAMES.get(schema["type"], schema["type"])


def part_of(schema: Schema) -> str | None:
    """Return the name of the model whose keys go under a key, if there is one."""
    found = re.search(r"#/\$defs/(\w+)", str(schema))
    return found[1] if found else None


def estimate_tables(rows: dict[str, Row]) -> Iterator[str]:
    """Yield the keys of an estimate, with the statistics and their options set apart."""
    statistics = all_statistics()
    options = {option.key for statistic in statistics.values() for option in statistic.options}
    yield table(KEY_HEADER, [row for key, row in rows.items() if key not in options | set(statistics)])
    yield "### Statistics"
    yield "An estimate has exactly one of these keys, which names the columns that it reads."
    yield table(KEY_HEADER, [rows[name] for name in statistics])
    yield "Some statistics take an option, which is written beside them."
    yield table(KEY_HEADER, [row for key, row in rows.items() if key in options])


def key_sections(path: str, model: Schema, definitions: Schema) -> Iterator[str]:
    """Yield the table of one part of a plan, and then the sections of the parts within it."""
    keys = model["properties"]
    paths = {key: f"{path}.{key}".lstrip(".") for key in keys}
    rows = {}
    for key, schema in keys.items():
        meaning = schema["description"]
        if key in model.get("required", []):
            meaning = f"**Required.** {meaning}"
        if schema.get("default") not in (None, [], {}):
            meaning += f" The default is `{schema['default']}`."
        rows[key] = (f"`{key}`", type_in_words(schema, paths[key]), meaning)
    if path == "estimates":
        yield from estimate_tables(rows)
    else:
        yield table(KEY_HEADER, rows.values())
    for key, schema in keys.items():
        if part := part_of(schema):
            yield f"{'###' if path else '##'} `{paths[key]}`"
            yield from see_also(key)
            yield from key_sections(paths[key], definitions[part], definitions)


def plan_keys_page() -> list[str]:
    schema = PlanModel.model_json_schema()
    return ["# Keys of a plan", NOTICE, PLAN_KEYS_OPENING, *key_sections("", schema, schema["$defs"])]


def sentence(help_text: str) -> str:
    """Return a line of help as a sentence, with what Markdown or a shell would read in code spans."""
    text = re.sub(r'eval ".*"|(?<!\w)--[a-z-]+|\w+\[\w+\]', r"`\g<0>`", help_text)
    return text[0].upper() + text[1:] + ("" if text.endswith(".") else ".")


def option_row(action: Action) -> Row:
    """Return how an option or an argument is written, and what it means."""
    assert action.help, f"{action.dest} has no help"
    meaning = sentence(action.help % vars(action))
    if action.choices:
        meaning += " One of " + ", ".join(f"`{choice}`" for choice in action.choices) + "."
    value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
    spellings = [f"{flag} {value}".strip() for flag in action.option_strings] or [value]
    return ", ".join(f"`{spelling}`" for spelling in spellings), meaning


def actions_of(command: str) -> list[Action]:
    parser = ArgumentParser(add_help=False)
    load_command(command).add_options(parser)
    return parser._actions  # argparse has no public list of them


def usage(command: str, actions: list[Action]) -> str:
    """Return a command with its arguments, and with the options that it cannot do without."""
    words = ["prereg", command]
    for action in actions:
        value = str(action.metavar or action.dest.upper())
        if not action.option_strings:
            words.append({"?": f"[{value}]", "*": f"[{value} ...]"}.get(str(action.nargs), value))
        elif action.required:
            words.append(f"{action.option_strings[-1]} {value}")
    return f"```text\n{' '.join(words)}\n```"


def commands_page() -> list[str]:
    commands = {name: actions_of(name) for name in COMMANDS if not is_group(name)}
    options = [action for actions in commands.values() for action in actions if action.option_strings]
    uses = Counter(option_row(option) for option in options)
    meanings = Counter(spelling for spelling, _ in uses)
    shared = [row for row, count in uses.items() if count >= SHARED_BY and meanings[row[0]] == 1]
    summaries = [(link(f"prereg {name}", f"`{name}`"), sentence(COMMANDS[name])) for name in commands]
    page = ["# Commands", NOTICE, COMMANDS_OPENING.strip(), table(("Command", "Does"), summaries)]
    codes = [(str(code), sentence(meaning)) for code, meaning in EXIT_CODES.items()]
    page += ["## Exit codes", table(("Code", "Meaning"), codes), EXIT_CODES_CLOSING]
    page += ["## Shared options", table(("Option", "Meaning"), shared)]
    for name, actions in commands.items():
        rows = [option_row(action) for action in actions]
        page += [f"## prereg {name}", " ".join([sentence(COMMANDS[name]), *see_also(f"prereg {name}")])]
        page.append(usage(name, actions))
        if own := [row for row in rows if row not in shared]:
            page.append(table(("Option", "Meaning"), own))
        if others := [row[0] for row in rows if row in shared]:
            page.append(f"{link('Shared options', 'Shared options')}: {', '.join(others)}.")
    return page


def pages() -> dict[Path, str]:
    """Return the text that each generated page should have."""
    folder = Path(__file__).parent / "reference"
    paragraphs = {"plan-keys.md": plan_keys_page(), "commands.md": commands_page()}
    return {folder / name: "\n\n".join(page) + "\n" for name, page in paragraphs.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
