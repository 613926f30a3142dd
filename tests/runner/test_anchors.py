import pytest

REFERENCES = "kind,pair,score\n" + "".join(
    f"warm,{pair},{0.0426 + wobble}\ncold,{pair},0\n" for pair, wobble in enumerate((-0.01, 0, 0.01))
)


@pytest.fixture
def anchored(lab):
    lab.write("references.csv", REFERENCES)
    lab.plan("basis: a pilot", "unit: nats, anchor: span")
    lab.plan("score: number", "score: {type: number, unit: nats}")
    columns = "{kind: text, pair: text, score: {type: number, unit: nats}}"
    phase = f"references: {{file: references.csv, columns: {columns}}}"
    estimate = "span: {from: references, mean: score, compare: {kind: [warm, cold]}, cluster: [pair]}"
    lab.plan("estimates:", f"  {phase}\nestimates:\n  {estimate}")
    return lab


def test_a_threshold_beyond_its_anchor_stops_the_run_before_any_other_phase(anchored):
    anchored.add()
    assert (
        "min_lift = 0.15 is 3.5× its anchor, span = 0.0426 (0.0178 to 0.0674)" in anchored.run(expect=3).out
    )
    anchored.run("--phase", "scores", expect=3)
    anchored("gate", "warm_enough", expect=3)
    assert (anchored.calls, anchored.states()["scores"]) == ([], "blocked")


@pytest.mark.slow
def test_moving_it_then_is_an_honest_amendment(anchored):
    anchored.add()
    anchored.run(expect=3)
    anchored.plan("0.15", "0.02")
    anchored.amend()
    anchored.run()
    assert (anchored.deviations(), anchored.verdicts("H1")) == (
        [],
        ("supported", "supported", "confirmatory"),
    )
    assert anchored.audit()["standing"] == "confirmatory"
    anchored.plan("0.02", "0.03")
    anchored.amend()
    assert anchored.deviations() == [("recalibration", True)]


def test_a_threshold_may_be_a_fraction_of_its_anchor(anchored):
    anchored.plan("value: 0.15", "fraction: 0.5")
    anchored.add()
    assert ">= 0.0213" in anchored.run().out
    assert anchored.clone()("verify", "--recompute", "--json").json["recomputed"]["estimates"] == 3


@pytest.mark.slow
def test_an_anchor_may_be_remeasured_before_the_results_but_not_after(anchored):
    anchored.plan("value: 0.15", "fraction: 0.9")
    anchored.add()
    anchored.run("--phase", "references")
    anchored.write("references.csv", REFERENCES.replace("cold,0,0", "cold,0,-1"))
    anchored.amend()
    anchored.run(expect=3)
    assert (anchored.deviations(), anchored.verdicts("warm_enough")) == (
        [],
        ("failed", "failed", "confirmatory"),
    )
    anchored.write("references.csv", REFERENCES)
    anchored.amend()
    anchored.run()
    assert anchored.deviations() == [("method", True)]
    assert anchored.verdicts("warm_enough") == ("failed", "passed", "deviated")


def test_an_anchor_that_cannot_be_measured_stops_the_run(anchored):
    anchored.write("references.csv", "kind,pair,score\nwarm,1,0.5\n")
    anchored.add()
    assert "shows no span" in anchored.run(expect=3).out
    assert anchored.calls == []


def test_passing_the_real_scores_off_as_an_anchor_is_no_free_look(lab):
    lab.plan("basis: a pilot", "anchor: lift")
    lab.add()
    lab.run(expect=3)
    lab.plan("0.15", "0.01")
    lab.amend()
    assert lab.deviations() == [("recalibration", True)]


@pytest.mark.parametrize("threshold", ["fraction: 0.5", "value: 0.01"])
def test_an_anchor_that_runs_the_other_way_stops_the_run(anchored, threshold):
    anchored.plan("value: 0.15", threshold)
    anchored.plan("[warm, cold]", "[cold, warm]")
    anchored.add()
    assert "runs the other way" in anchored.run(expect=3).out
    assert anchored.calls == []
