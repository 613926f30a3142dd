"""Simulating a plan, for `prereg power`: how often its gates pass, and how many units it needs.

Guarantees: simulated tables go through the same inference and the same verdict code as real ones.
The same assumptions and seed give the same answer. Nothing here writes to a study.

Reading order:

1. `assumptions` is what the user says, `results` is the answer, and `analysis` leads from one to the other.
2. `simulation` chooses the estimates and phases to simulate, and `shortcuts` drops work that no rule sees.
3. `phase` sets up one phase. Its tables come from `sources`, its size from `phase_size`, and its means with
   and without the effect from `shifts`.
4. `trials` draws studies and computes their estimates, `verdicts` decides them, and `sample_size` searches.
   `stages` ends a study early where its plan says so.

The name `prereg.power` is the function `analysis.power`, so write `from prereg.power.x import y`.
This file is imported whenever `prereg` is, and must hold nothing but this docstring.
"""
