"""Every stored field of a plan says whether it is a decision, work, wording or incidental."""

from typing import get_args

from msgspec import Struct
from msgspec.structs import fields

from prereg.audit.plans.roles import ROLES, Role
from prereg.registry.format.plan import Plan


def structs_in(annotation):
    """Yield each struct that a field of this type can hold directly."""
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for argument in get_args(annotation):
        yield from structs_in(argument)


def stored_fields():
    """Return the fields of a plan and of its parts. Any other role holds for all of a field."""
    found, waiting = {}, [Plan]
    while waiting:
        struct = waiting.pop()
        if struct not in found:
            found[struct] = {field.name for field in fields(struct)}
            for field in fields(struct):
                if ROLES.get(struct, {}).get(field.name, Role.PARTS) is Role.PARTS:
                    waiting += structs_in(field.type)
    return found


def test_the_roles_list_exactly_the_stored_fields():
    assert {struct: set(roles) for struct, roles in ROLES.items()} == stored_fields()
