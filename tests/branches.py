"""Two clones for the random sequences: work goes on in each, unknown to the other, until they are merged."""

import shutil
from copy import deepcopy

_PER_BRANCH = ("knobs", "overridden", "registered", "flags", "audit", "memory")
_OPEN = ("pending", "removed", "untested")


def decisions(audit):
    """Return each gate and hypothesis, and each of their groups. Gates get renamed, so they go by number."""
    found = {}
    for name, whole in (*enumerate(audit["gates"].values()), *audit["hypotheses"].items()):
        for part in (whole, *whole.get("groups", ())):
            found[name, str(part.get("group"))] = part
    return found


class Branching:
    """For a researcher who has `lab`, `write`, `do`, `check_the_audit`, and the state in `_PER_BRANCH`."""

    base = other = None
    memory = frozenset()

    @property
    def other_root(self):
        return self.lab.root.with_name("other")

    def pull_with_outputs(self):
        self.lab.git("pull", "-q", "--no-rebase", "--no-edit", "-X", "ours", str(self.other_root), "main")
        for theirs in self.other_root.glob("artifacts/local/*/*"):
            mine = self.lab.root / theirs.relative_to(self.other_root)
            if not mine.exists():
                mine.parent.mkdir(parents=True, exist_ok=True)
                theirs.rename(mine)
        shutil.rmtree(self.other_root)

    def state(self):
        return deepcopy({name: getattr(self, name) for name in _PER_BRANCH})

    def switch(self):
        print("switch")
        self.lab.git("add", "-A")
        self.lab.git("commit", "-qm", "Work", "--allow-empty")
        if self.other:
            aside = self.lab.root.rename(self.lab.root.with_name("aside"))
            self.other_root.rename(self.lab.root)
            aside.rename(self.other_root)
            mine = self.state()
            vars(self).update(self.other)
            self.other = mine
        else:
            self.base, self.other = self.state(), self.state()
            shutil.copytree(self.lab.root, self.other_root, symlinks=True)  # a clone that has the outputs too

    def merge(self, keep_theirs=True):
        """If both have amended, it settles on this branch's changes, with or without the other's."""
        if not self.other:
            return
        print("merge", keep_theirs)
        sides, base, self.other = (self.state(), self.other), self.base, None
        self.lab.git("add", "-A")
        self.lab.git("commit", "-qm", "Work", "--allow-empty")
        self.pull_with_outputs()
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
        self.memory = mine["memory"] | theirs["memory"]
        self.registered, self.flags = {}, []
        self.do("run", "--phase", self.first_phase)
        self.check_that_nothing_was_shed(sides)

    def check_that_nothing_was_shed(self, sides):
        """A merge may bring earlier results, and so move a registered verdict, but never unmarked."""
        now = decisions(self.audit)
        for audit in (side["audit"] for side in sides):
            for label, before in decisions(audit).items():
                # A group may have been dropped, and a second gate may have turned out to be the first.
                found = now.get(label) or now.get((label[0], "None"))
                if found is None:
                    continue
                if before["registered"] not in _OPEN and found["registered"] != before["registered"]:
                    assert found["standing"] == "deviated", label
                if before["standing"] == "deviated":
                    assert found["standing"] == "deviated", label
