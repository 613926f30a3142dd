"""Writing plain data as YAML that a plan reads back as it was."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from prereg.registry.planfile.yaml_lint import matrix_value_fault, text_fault

_NEVER_WRAP = 1 << 30


class _QuotingRepresenter(SafeRepresenter):
    """Also quotes what a plan refuses outside quotes, such as a typeset minus."""

    def represent_text(self, text: str) -> object:
        style = "'" if text_fault(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_mapping(self, tag: Any, mapping: Any, flow_style: Any = None) -> Any:
        node = super().represent_mapping(tag, mapping, flow_style)
        for key, value in node.value:
            if key.value == "matrix" and isinstance(value, MappingNode):
                _quote_listed_values(value)
        return node


def _quote_listed_values(matrix: MappingNode) -> None:
    """Quote each listed value that would be taken for several. Elsewhere the same text needs no quotes."""
    for _, values in matrix.value:
        for item in values.value if isinstance(values, SequenceNode) else ():
            if isinstance(item, ScalarNode) and matrix_value_fault(item.value, is_listed=True):
                item.style = "'"


_QuotingRepresenter.add_representer(str, _QuotingRepresenter.represent_text)


def as_yaml(value: object, *, on_one_line: bool = False) -> str:
    """Return a value as YAML. Unless it is all `on_one_line`, only the innermost parts use brackets."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _QuotingRepresenter
    yaml.default_flow_style = True if on_one_line else None
    yaml.width = _NEVER_WRAP
    yaml.representer.sort_base_mapping_type_on_output = False  # Outcomes are tried in order.
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()
