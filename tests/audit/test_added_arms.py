"""An arm that no verdict reads is free to add, although a query's table then gains its rows."""

from researcher import CHOICES, Researcher


def test_an_arm_is_free_when_other_amendments_come_before_the_next_run(lab):
    me = Researcher(lab, seed=0)
    me.knobs["lift"] = 0.05
    me.register()
    me.do("run")
    me.amend({"arms": CHOICES["arms"][1]})
    me.amend({"plots": 1})
    me.do("run")
    assert me.flags == []
    assert lab.verdicts("warm_enough") == ("failed", "failed", "confirmatory")
