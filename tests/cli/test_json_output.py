"""Under `--json`, standard output holds only JSON, with the documented fields."""

import json

import pytest
from cases import slow_except

COMMANDS = [
    "check plan.yaml",
    "add note hi",
    "run",
    "run --dry-run",
    "gate warm_enough",
    "log",
    "show 1",
    "status",
    "audit",
    "diff 1",
    "verify --recompute",
    "add deviation --reason r",
    "show 9",
    "sql from/**/gates",
]


@pytest.mark.parametrize("command", slow_except(COMMANDS, *COMMANDS[:5]))
def test_json_is_all_that_standard_output_holds(passed, command):
    assert json.loads(passed(*command.split(), "--json", expect=None).out)


def test_audit_json_has_the_fields_of_the_contract(failed):
    [audit] = failed("audit", "--json").json
    assert audit == failed.audit(options=())
    assert (audit["entry"], audit["current_entry"], audit["standing"]) == ("1", "1", "confirmatory")
    assert audit["phases"]["scores"].items() >= {"state": "done", "attempts": 2}.items()
    assert audit["estimates"]["lift"][0].keys() >= {"group", "value", "low", "high", "p", "n"}
    assert audit["estimates"]["agreement"] == []
