"""What a plan may say about an estimate, and what the ledger keeps of it."""

import msgspec
import pytest
from analyses.tables import resolved
from pydantic import ValidationError

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import Column

TYPES = {"arm": "text", "prompt": "text", "seed": "integer", "agreed": "boolean", "y": "number"}
TABLES = {"scores": {"x": Column("number", "nats"), **{name: Column(kind) for name, kind in TYPES.items()}}}
LIFT = {"from": "scores", "mean": "x", "compare": {"arm": ["warm", "base"]}, "cluster": ["prompt"]}


def lift(seed=0, **changes):
    found, problems = resolved({"e": LIFT | changes}, TABLES, seed)
    assert not problems
    return found["e"]


@pytest.mark.parametrize(
    ("changes", "key", "words"),
    [
        ({"from": "score"}, "from", "Did you mean scores?"),
        ({"cluster": ["promt"]}, "cluster", "Did you mean prompt?"),
        ({"mean": "prompt", "cluster": None}, "mean", "prompt is text"),
        ({"median": "x"}, "median", "both mean and median"),
        ({"compare": {"arm": ["warm", "warm"]}}, "compare", "twice"),
        ({"compare": {"seed": ["1", "01"]}}, "compare", "twice"),
        ({"compare": {"arm": ["warm"]}}, "compare", "exactly two"),
        ({"where": {"seed": "one"}}, "where", "declared integer"),
        ({"where": {"y": "nan"}}, "where", "declared number"),
        ({"where": {"arm": "warm"}}, "where", "both compare and where"),
        ({"cluster": ["arm"]}, "cluster", "both compare and cluster"),
        ({"cluster": []}, "cluster", "cluster: rows"),
        ({"cluster": ["seed", "prompt", "y"]}, "cluster", "at most two"),
        ({"cluster": None, "test": "t"}, "test", "needs the independent units"),
        ({"test": "mcnemar"}, "test", "yes/no"),
        ({"test": "wilcoxon", "cluster": ["seed", "prompt"]}, "test", "one level"),
        ({"alternative": "equivalent"}, "alternative", "margin"),
        ({"contrast": "ratio", "compare": {}}, "contrast", "two arms"),
        ({"mean": None, "quantile": "x"}, "quantile", "needs q"),
        ({"mean": None, "spearman": ["x"]}, "spearman", "two different columns"),
        ({"mean": None, "custom": "x", "function": "stats"}, "function", "path.py:name"),
        ({"mean": None, "count": "rows"}, "cluster", "no interval"),
        ({"family": "main"}, "family", "adjust"),
        ({"family": "mian", "adjust": "holm"}, "family", "no other estimate"),
        ({"across": "prompt"}, "from", "takes no from"),
    ],
)
def test_a_faulty_estimate_is_reported_and_left_out(changes, key, words):
    found, problems = resolved({"bad": LIFT | changes, "good": LIFT}, TABLES)
    ((place, message),) = problems
    assert (list(found), place) == (["good"], ("estimates", "bad", key))
    assert words in message


@pytest.mark.parametrize(
    "changes", [{"clusters": "x"}, {"level": "95"}, {"margin": "nan"}, {"max_missing": "1"}]
)
def test_unknown_keys_and_impossible_numbers_are_refused(changes):
    with pytest.raises(ValidationError):
        lift(**changes)


def test_other_spellings_of_the_same_estimate_are_equal():
    assert lift(cluster="prompt", level="0.95", interval="auto", margin="0", resamples="500") == lift()
    assert lift(where={"seed": ["2", "1"]}) == lift(where={"seed": ["1", "2"]})
    assert lift(mean="agreed") == lift(mean=None, rate="agreed")


def test_the_seed_is_kept_only_where_it_can_matter():
    assert lift(seed=1) == lift(seed=2)
    for changes in ({"interval": "bca"}, {"test": "permutation"}, {"mean": None, "median": "x"}):
        assert lift(seed=1, **changes) != lift(seed=2, **changes)


def test_the_stored_form_names_the_version_of_auto_and_reads_back():
    estimate = lift(where={"seed": "1", "agreed": "yes", "y": "2"})
    stored = msgspec.json.encode(estimate)
    assert b'"auto_version":2' in stored and b'{"agreed":[true],"seed":[1],"y":[2.0]}' in stored
    assert msgspec.json.decode(stored, type=Estimate) == estimate


def test_only_results_on_the_columns_scale_keep_its_unit():
    assert [lift().unit, lift(contrast="ratio").unit, lift(mean=None, cohens_d="x").unit] == [
        "nats",
        None,
        None,
    ]


def test_a_family_lists_its_members():
    member = LIFT | {"adjust": "bh", "family": "main"}
    found, _ = resolved({"b": member, "a": member, "c": LIFT}, TABLES)
    assert [estimate.family for estimate in found.values()] == [["a", "b"], ["a", "b"], []]
    assert "p_adjusted" in found["a"].attributes() - found["c"].attributes()


def test_an_estimate_across_groups_follows_its_parts_values_but_not_their_intervals():
    def across(**changes):
        part = LIFT | {"by": "seed"}
        written = {"r": {"spearman": ["a", "b"], "across": "seed"}, "a": part, "b": part | changes}
        return resolved(written, TABLES)

    same = across()[0]["r"]
    assert [leaf.by for leaf in same.leaves()] == [["seed"], ["seed"]] and same.by == []
    assert across(interval="bca")[0]["r"] == same != across(mean="y")[0]["r"]
    assert [place for place, _ in across(by="y")[1]] == [("estimates", "r", "across")]
    assert [place for place, _ in across(mean="z")[1]] == [("estimates", "b", "mean")]


@pytest.mark.parametrize(
    ("part", "stated", "is_sound"),
    [
        ({"mean": "x"}, [0, 1], False),
        ({"mean": "x", "range": [1, 5]}, [1, 5], True),
        ({"rate": "agreed"}, [0, 1], True),
        ({"rate": "agreed", "compare": LIFT["compare"]}, [0, 1], False),
        ({"rate": "agreed", "compare": LIFT["compare"]}, [-1, 1], True),
    ],
)
def test_a_range_across_groups_must_hold_every_value_that_the_groups_can_have(part, stated, is_sound):
    written = {
        "part": {"from": "scores", "by": "prompt", **part},
        "e": {"mean": "part", "across": "prompt", "range": stated},
    }
    _, problems = resolved(written, TABLES)
    assert [place for place, _ in problems] == ([] if is_sound else [("estimates", "e", "range")])


def test_groups_that_are_text_in_one_table_and_numbers_in_another_are_refused():
    tables = TABLES | {"judged": {"seed": Column("text"), "x": Column("number")}}
    written = {
        "a": {"from": "scores", "mean": "x", "by": "seed"},
        "b": {"from": "judged", "mean": "x", "by": "seed"},
        "r": {"pearson": ["a", "b"], "across": "seed"},
    }
    [(place, message)] = resolved(written, tables)[1]
    assert place == ("estimates", "r", "across") and "seed is text in judged" in message


def test_a_covariate_of_text_cannot_be_averaged_within_units():
    slope = {"from": "scores", "slope": ["x", "y"], "cluster": "prompt", "weight": "units"}
    written = {"text": slope | {"covariates": ["arm"]}, "number": slope | {"covariates": ["agreed"]}}
    found, problems = resolved(written, TABLES)
    assert (list(found), [place for place, _ in problems]) == (["number"], [("estimates", "text", "weight")])
