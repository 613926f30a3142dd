"""The scores of real studies give the figures that were published."""

from analyses.tables import CONNECTION, numbers, resolved
from lab import shared_studies
from pytest import approx

from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.columns import Column
from prereg.artifacts.engine import file_literal


def real(name, declared, **written):
    file = shared_studies() / "data" / name
    estimates, problems = resolved(written, {"t": {key: Column(kind) for key, kind in declared.items()}}, 42)
    assert not problems
    tables = {"t": f"read_csv({file_literal(file)})"}
    return {key: compute(CONNECTION, e, tables, [None] * len(e.leaves())) for key, e in estimates.items()}


def test_the_warmth_sft_scores_give_the_published_figures():
    keys = {"from": "t", "compare": {"arm": ["warm", "baseline"]}, "cluster": ["prompt"]}
    declared = {"arm": "text", "prompt": "integer", "sociot": "number"}
    found = real(
        "warmth_sft_scores.csv", declared, lift={"mean": "sociot", **keys}, won={"improved": "sociot", **keys}
    )
    (lift,), (won,) = found.values()
    assert numbers(lift)[:3] == approx((0.00199, -0.00137, 0.00535), abs=5e-6)
    assert (lift.p, lift.n, lift.method) == (approx(0.244, abs=5e-4), 600, "t")
    assert won.value == approx(337 / 600)


def test_the_personas_meters_agree_as_published():
    meters = ("sociot", "judge", "sociot_text_only")
    lift = {"from": "t", "compare": {"model": ["trained", "base"]}, "by": ["source"]}
    found = real(
        "warmth_personas_cells.csv",
        {"source": "text", "model": "text", **dict.fromkeys(meters, "number")},
        ranks={"spearman": ["sociot", "judge"], "across": "source", "interval": "percentile"},
        check={"spearman": ["sociot", "sociot_text_only"], "across": "source"},
        **{meter: {"mean": meter, **lift} for meter in meters},
    )
    (ranks,), (check,) = found["ranks"], found["check"]
    assert (ranks.value, check.value) == approx((0.943, 0.371), abs=5e-4)
    assert (ranks.low, ranks.high, ranks.n) == approx((0.52, 1.0, 6), abs=0.005)
