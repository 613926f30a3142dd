"""Which candidate wins, and when none does."""

from itertools import permutations

import pytest

from prereg.analyses.choices import Candidate, Choice, NoChoiceError, choose

HIGHEST = Choice(columns=["lr"], score="accuracy")
SKIPPING = Choice(columns=["lr"], score="accuracy", if_incomplete="skip")


def candidate(lr, score, rows=3):
    return Candidate({"lr": lr}, score, rows)


def test_a_tie_goes_to_the_smallest_number_in_any_order_and_despite_rounding():
    field = [candidate("10", 0.1 + 0.2), candidate("9", 0.3), candidate("auto", 0.3), candidate("1", 0.2)]
    for order in permutations(field):
        chosen = choose(HIGHEST, order)
        assert [item.values["lr"] for item in chosen.ranking] == ["9", "10", "auto", "1"]
        assert chosen.tied == 2


def test_the_lowest_wins_where_the_plan_says_so():
    lowest = Choice(columns=["lr"], score="loss", best="lowest")
    assert choose(lowest, [candidate("1", 0.0), candidate("2", -1.0)]).winner.name == "lr=2"


@pytest.mark.parametrize(
    ("rival", "empty_cells", "fault"),
    [
        (candidate("2", None), [], "lr=2 has a missing accuracy"),
        (candidate("2", 0.9, rows=2), [], "lr=2 has 2 of 3 rows"),
        (candidate("2", 0.1), ["sweep lr=3"], "sweep lr=3 has no rows"),
    ],
)
def test_an_incomplete_field_stops_the_choice_or_is_skipped_and_named(rival, empty_cells, fault):
    field = [candidate("1", 0.5), rival]
    with pytest.raises(NoChoiceError, match=fault):
        choose(HIGHEST, field, empty_cells)
    chosen = choose(SKIPPING, field, empty_cells)
    assert chosen.winner.name == "lr=1"
    assert chosen.skipped == [fault.partition(" has")[0]]


def test_skipping_every_candidate_chooses_nothing():
    with pytest.raises(NoChoiceError, match="nothing to choose from"):
        choose(SKIPPING, [candidate("1", None)])


def test_a_large_field_is_cut_in_the_record_and_still_counted():
    chosen = choose(HIGHEST, [candidate(str(number), number) for number in range(500)])
    assert (chosen.winner.name, len(chosen.ranking), chosen.compared) == ("lr=499", 50, 500)
