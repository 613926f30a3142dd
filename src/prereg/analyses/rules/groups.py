"""Which groups an expression is decided for.

An estimate has the groups of its `by`, and operators keep them. A function such as `any(c)` pools them all
into one result, and `any(c, by="layer")` pools them into one result for each layer.
"""

import ast
from collections.abc import Callable, Mapping, Sequence

from prereg.analyses.rules.syntax import Group, keys_kept, operands_of, pools_groups
from prereg.artifacts.columns import Label, label_text

GroupLabels = Mapping[str, Label]
"""One group's labels, by column."""
GroupsByName = Callable[[str], Sequence[GroupLabels]]
"""It returns the groups of a name in a rule. A threshold, or an estimate without `by`, has none."""


def groups_of(node: ast.AST, groups_by_name: GroupsByName) -> Sequence[GroupLabels]:
    """Return the groups for which an expression gives a result, or none if it gives just one."""
    if isinstance(node, ast.Name):
        return groups_by_name(node.id)
    if isinstance(node, ast.Subscript):
        return []
    if not pools_groups(node):
        return groups_of_operands(node, groups_by_name)
    keys = keys_kept(node)
    if not keys:
        return []
    pools = split_by(keys, groups_of_operands(node, groups_by_name))
    return [dict(zip(keys, pool, strict=True)) for pool in pools]


def groups_of_operands(node: ast.AST, groups_by_name: GroupsByName) -> Sequence[GroupLabels]:
    """Return the groups of a node's operands. In a checked rule, all that have groups have the same."""
    for operand in operands_of(node):
        groups = groups_of(operand, groups_by_name)
        if groups:
            return groups
    return []


def split_by(keys: Sequence[str], groups: Sequence[GroupLabels]) -> dict[Group, list[Group]]:
    """Return the groups that share each combination of labels under `keys`. With no keys, all share `()`."""
    pools: dict[Group, list[Group]] = {}
    for labels in groups:
        pool = tuple(label_text(labels[key]) for key in keys)
        pools.setdefault(pool, []).append(as_group(labels))
    return pools


def as_group(labels: GroupLabels) -> Group:
    """Return a group's labels in the form by which a rule's results are keyed."""
    return tuple(map(label_text, labels.values()))
