"""Git branches for the random sequences: work goes on along two of them, until they are merged."""

from copy import deepcopy

_PER_BRANCH = ("knobs", "overridden", "registered", "flags", "audit")
_OPEN = ("pending", "removed", "untested")


def decisions(audit):
    """Each gate and hypothesis, and each of their groups."""
    return {
        (name, str(found.get("group"))): found
        for name, whole in {**audit["gates"], **audit["hypotheses"]}.items()
        for found in (whole, *whole.get("groups", ()))
    }


class Branching:
    """For a researcher who has `lab`, `write`, `do`, `check_the_audit`, and the state in `_PER_BRANCH`."""

    base = other = None

    def state(self):
        return deepcopy({name: getattr(self, name) for name in _PER_BRANCH})

    def switch(self):
        print("switch")
        self.lab.git("add", "-A")
        self.lab.git("commit", "-qm", "Work", "--allow-empty")
        if self.other:
            self.lab.git("switch", "-q", "-")
            mine = self.state()
            vars(self).update(self.other)
            self.other = mine
        else:
            self.base, self.other = self.state(), self.state()
            self.lab.git("switch", "-qc", f"from-{self.lab.git('rev-parse', 'HEAD').strip()}")

    def merge(self, keep_theirs=True):
        """If both have amended, it settles on this branch's changes, with or without the other's."""
        if not self.other:
            return
        print("merge", keep_theirs)
        sides, base, self.other = (self.state(), self.other), self.base, None
        self.lab.git("add", "-A")
        self.lab.git("commit", "-qm", "Work", "--allow-empty")
        self.lab.git("merge", "-q", "--no-edit", "-X", "ours", "-")
        mine, theirs = sides
        has_rivals = all(side["audit"]["current_entry"] != base["audit"]["current_entry"] for side in sides)
        if keep_theirs or not has_rivals:
            unchanged = (knob for knob, value in base["knobs"].items() if mine["knobs"][knob] == value)
            self.knobs = {**mine["knobs"], **{knob: theirs["knobs"][knob] for knob in unchanged}}
        self.write()
        if has_rivals:
            assert "on different branches" in self.lab.run(entry=self.entry, expect=2).err
            self.lab.amend(self.entry)
        self.overridden = [*mine["overridden"], *theirs["overridden"]]
        self.registered, self.flags = {}, []
        self.do("run", "--phase", self.first_phase)
        self.check_that_nothing_was_shed(sides)

    def check_that_nothing_was_shed(self, sides):
        """A merge may bring earlier results, and so move a registered verdict, but never unmarked."""
        now = decisions(self.audit)
        for audit in (side["audit"] for side in sides):
            for label, before in decisions(audit).items():
                found = now.get(label) or now[label[0], "None"]  # a group may have been dropped
                if before["registered"] not in _OPEN and found["registered"] != before["registered"]:
                    assert found["standing"] == "deviated", label
                if before["standing"] == "deviated":
                    assert found["standing"] == "deviated", label
