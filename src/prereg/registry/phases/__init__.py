"""Phase types: the classes behind `uses`, whether they are built in or come from a plug-in.

Guarantees: a name stands for exactly one installed class. A phase type is imported to register or run a
plan, and never to audit or verify one.

Reading order:

1. `phase_type` is the base class, and `row_phase` has the usual subclass, which adds columns to a table.
2. `job` is what a phase type's `run` is given.
3. `entry_points` finds a class by its name, `pythons` the Python that it runs in, and `environments` what
   that Python lacks.

To add a phase type, subclass `RowPhase` or `PhaseType`, and name it in the `prereg.phases` entry points.
Plug-ins import all this from `prereg.plugins`.
"""
