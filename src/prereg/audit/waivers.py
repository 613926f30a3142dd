"""The five waivers: all the ways in which a change can cost less than the table of deviations says."""

from enum import StrEnum


class Waiver(StrEnum):
    SAME_PROGRAM = "same_program"
    REPRODUCED = "reproduced"
    KEPT = "kept"
    NOTHING_EXPOSED = "nothing_exposed"
    EARLIER_RULE = "earlier_rule"


WAIVER_MEANINGS = {
    # Comments and formatting never reach the audit, because a pin leaves them out.
    Waiver.SAME_PROGRAM: "the program is the same, in a file that has moved",
    Waiver.REPRODUCED: "the known scores behind the verdict came out the same again, or still stand",
    Waiver.KEPT: "the finished cells were kept",
    Waiver.NOTHING_EXPOSED: "only anchors, stand-ins, silent attempts or incidental settings were concerned",
    Waiver.EARLIER_RULE: "the scores were known, but the rule was registered before they were",
}
