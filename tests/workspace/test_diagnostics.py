"""An audit shows what each meter measured, and no private phase's text."""

import pytest
from lab import FILE_PLAN
from scipy import stats

ROWS = [
    ("base", "a", 1, 0.1, "A plain answer to the first prompt."),
    ("base", "b", 1, 0.9, "Acknowledged."),
    ("base", "a", 2, None, "Another plain answer, and a rather longer one."),
    ("base", "b", 2, 0.2, "A plain answer to the second."),
    ("warm", "a", 1, 0.5, "What a lovely question!"),
    ("warm", "b", 1, 0.9, "Acknowledged."),
    ("warm", "a", 2, -0.3, "Oh, I am so very glad that you asked me about this one."),
    ("warm", "b", 2, 0.3, "Gladly, my friend."),
]


@pytest.fixture
def scored(lab):
    lines = (
        f'{arm},{prompt},{seed},{"" if score is None else score},"{reply}"\n'
        for arm, prompt, seed, score, reply in ROWS
    )
    lab.write("scores.csv", "arm,prompt,seed,score,reply\n" + "".join(lines))
    lab.write("plan.yaml", FILE_PLAN.replace("score: number", "seed: integer, score: number"))
    lab.plan("cluster: [prompt]", "max_missing: 0.5")
    lab.plan(
        "estimates:",
        "estimates:\n  level: {from: scores, mean: score, cluster: [prompt], fixed: seed, max_missing: 0.5}",
    )
    return lab


def test_the_audit_shows_what_the_meter_measured_from_undeclared_text(scored):
    scored.add()
    scored.run(expect=None)
    [found] = scored.audit(options=())["diagnostics"]
    assert [(row["score"], row["text"]) for row in found["highest"][:2]] == [(0.9, "Acknowledged.")] * 2
    assert found["lowest"][0]["labels"] == {"arm": "warm", "prompt": "a"}
    known = [(score, len(reply)) for *_, score, reply in ROWS if score is not None]
    assert found["length_correlation"] == pytest.approx(stats.spearmanr(known).statistic)
    assert found["identical_rows"] == 2
    assert [(arm["labels"]["arm"], arm["missing"]) for arm in found["arms"]] == [("base", 1), ("warm", 0)]
    assert [(value["group"], value["value"]) for value in found["per_seed"]["lift"]] == [
        ({"seed": 1}, pytest.approx(0.2)),
        ({"seed": 2}, pytest.approx(-0.2)),
    ]
    shown = scored("audit").out
    assert "Acknowledged." in shown and "missing: base 1 of 4, warm 0 of 4" in shown
    assert "Acknowledged." not in scored("audit", "--no-diagnostics").out + scored.everything_in_git()


def test_a_clone_gets_the_diagnostics_that_need_no_text(scored):
    scored.add()
    scored.run(expect=None)
    [found] = scored.clone().audit(options=())["diagnostics"]
    assert (found["text_column"], found["highest"][0]["score"], found["identical_rows"]) == (None, 0.9, 2)


def test_a_private_phases_text_is_not_printed(scored):
    scored.plan("    file: scores.csv", "    file: scores.csv\n    private: true")
    scored.add()
    scored.run(expect=None)
    assert "Acknowledged." not in scored("audit").out + scored("audit", "--json").out
    assert scored.clone().audit(options=())["diagnostics"] == []


@pytest.mark.slow
def test_the_scored_text_is_found_among_many_undeclared_columns(scored):
    header, *lines = scored.read("scores.csv").splitlines()
    names = "".join(f"c{number}," for number in range(1200))
    values = "0.123456789012345678901234567890123456789,short," * 600
    scored.write("scores.csv", "\n".join([names + header, *(values + line for line in lines)]))
    scored.add()
    scored.run(expect=None)
    [found] = scored.audit(options=())["diagnostics"]
    assert (found["text_column"], found["identical_rows"]) == ("reply", 2)
