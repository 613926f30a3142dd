"""An estimate keeps the version of the methods that it was registered under, until someone changes it."""

import pytest
from msgspec.structs import replace

from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.resolver.estimates import resolve_estimates

TABLES = {
    "t": {"item": Column("text"), "group": Column("text"), "x": Column("number"), "y": Column("number")}
}
CLUSTERED = {"from": "t", "mean": "x", "cluster": ["item"]}


def amended(written, *earlier):
    models = {name: EstimateModel.model_validate(keys) for name, keys in written.items()}
    return resolve_estimates(models, TABLES, 0, pytest.fail, earlier)


def registered_long_ago(keys, version):
    return {"e": replace(amended({"e": keys})["e"], auto_version=version)}


@pytest.mark.parametrize(
    ("keys", "version"),
    [(CLUSTERED, 1), ({"from": "t", "mean": "x"}, None), ({**CLUSTERED, "interval": "bca"}, None)],
)
def test_an_untouched_or_renamed_estimate_stays_as_it_was_stored(keys, version):
    old = registered_long_ago(keys, version)
    assert amended({"e": keys}, old) == old
    assert amended({"renamed": keys}, old)["renamed"] == old["e"]


def test_spelling_out_the_old_weight_is_no_change():
    old = registered_long_ago(CLUSTERED, 1)
    assert amended({"e": {**CLUSTERED, "weight": "units"}}, old) == old


@pytest.mark.parametrize("change", [{"level": 0.9}, {"weight": "rows"}, {"version": 2}])
def test_a_changed_estimate_gets_the_newest_version(change):
    old = registered_long_ago(CLUSTERED, 1)
    assert amended({"e": {**CLUSTERED, **change}}, old)["e"].auto_version == 2


def test_undoing_a_change_brings_the_old_version_back_but_a_move_is_kept():
    old = registered_long_ago(CLUSTERED, 1)
    changed = amended({"e": {**CLUSTERED, "level": 0.9}}, old)
    assert amended({"e": CLUSTERED}, old, changed) == old
    moved = amended({"e": {**CLUSTERED, "version": 2}}, old)
    assert amended({"e": CLUSTERED}, old, moved) == moved


def test_an_estimate_across_groups_stays_with_its_parts():
    written = {"e": {**CLUSTERED, "by": "group"}, "spread": {"sd": "e", "across": "group"}}
    new = amended(written)
    parts = [replace(part, auto_version=None) for part in new["spread"].parts]
    old = {
        "e": replace(new["e"], auto_version=1),
        "spread": replace(new["spread"], auto_version=1, parts=parts),
    }
    assert amended(written, old) == old


CORRELATIONS = {"from": "t", "pearson": ["x", "y"], "compare": {"group": ["a", "b"]}, "cluster": ["item"]}


@pytest.mark.parametrize("keys", [CORRELATIONS, {**CORRELATIONS, "weight": "rows"}])
def test_a_difference_of_correlations_stays_in_version_2_until_it_is_moved(keys):
    old = registered_long_ago(keys, 2)
    assert amended({"e": keys}, old) == old
    assert amended({"e": {**keys, "version": 2}}, old) == old
    assert amended({"e": {**keys, "version": 3}}, old) == amended({"e": keys}) != old


def test_only_version_3_keeps_a_difference_of_correlations_in_its_range():
    rows = "('a', 'i', 1, 1), ('a', 'j', 2, 3), ('a', 'k', 3, 2), ('a', 'l', 4, 2.5), "
    rows += "('b', 'i', 1, 2), ('b', 'j', 2, 1), ('b', 'k', 3, 3), ('b', 'l', 4, 0)"
    tables = {"t": f'(FROM (VALUES {rows}) AS t("group", item, x, y))'}
    with connect() as connection:
        [new] = compute(connection, amended({"e": CORRELATIONS})["e"], tables, [None])
        [old] = compute(connection, registered_long_ago(CORRELATIONS, 2)["e"], tables, [None])
    assert old.high > 2
    assert (new.value, new.low, new.high, new.p) == (old.value, max(old.low, -2), 2, old.p)
