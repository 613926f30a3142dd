"""Runs an estimate, written as in a plan, on columns held in memory."""

import numpy as np
from msgspec.structs import replace

from prereg.analyses.estimation.from_tables import compute
from prereg.artifacts.columns import SQL_TYPES, Column
from prereg.artifacts.engine import connect, identifier, literal
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.resolver.estimates import resolve_estimates

_TYPES = {str: "text", bool: "boolean", int: "integer", float: "number"}
CONNECTION = connect()


def stacked(**arms):
    """Columns for arrays shaped (items,) or (runs, items), whose places are their labels."""
    columns = {"arm": [], "run": [], "item": [], "x": []}
    for arm, values in arms.items():
        for (run, item), x in np.ndenumerate(np.atleast_2d(values)):
            for name, value in zip(columns, (arm, run, item, x.item()), strict=True):
                columns[name].append(value)
    return columns


def apart(columns, unit="item"):
    """The same columns with no `unit` shared between arms."""
    labels = zip(columns["arm"], columns[unit], strict=True)
    return {**columns, unit: [f"{arm}{label:04}" for arm, label in labels]}


def load(columns):
    """Makes table t, and returns its declared columns."""
    declared, fields = {}, []
    for name, values in columns.items():
        values = values.tolist() if isinstance(values, np.ndarray) else list(values)
        kind = next((_TYPES[type(value)] for value in values if value is not None), "number")
        declared[name] = Column(kind)
        text = "\t".join("∅" if value is None else str(value) for value in values)
        fields.append(
            f"nullif(unnest(split({literal(text)}, '\t')), '∅')::{SQL_TYPES[kind]} AS {identifier(name)}"
        )
    CONNECTION.execute(f"CREATE OR REPLACE TABLE t AS SELECT {', '.join(fields)}")
    return declared


def resolved(written, tables, seed=0):
    """The sound estimates, and the problems with the others."""
    problems = []
    models = {name: EstimateModel.model_validate(keys) for name, keys in written.items()}
    return resolve_estimates(models, tables, seed, lambda *problem: problems.append(problem)), problems


def values(columns, groups=None, custom_function=None, seed=0, table="t", old=False, **keys):
    """With `old`, the estimate is as version 1 of the methods had it."""
    found, problems = resolved({"e": {"from": "t", **keys}}, {"t": load(columns)}, seed)
    assert not problems
    estimate = replace(found["e"], auto_version=1) if old else found["e"]
    return compute(CONNECTION, estimate, {"t": table}, [groups], custom_function)


def value(columns, **keys):
    (only,) = values(columns, **keys)
    return only


def compared(columns, cluster="item", **keys):
    """Arm a against arm b; by default, in the mean of x."""
    named = {"median", "rate", "sd", "cohens_d", "improved", "count", "custom"} & set(keys)
    return value(
        columns, compare={"arm": ["a", "b"]}, cluster=cluster, **({} if named else {"mean": "x"}), **keys
    )


def numbers(found):
    return found.value, found.low, found.high, found.p
