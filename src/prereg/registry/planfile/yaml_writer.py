"""Plain data as YAML that a plan reads back as it was."""

import io

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from prereg.registry.planfile import yaml_lint as slips


class _Quoting(SafeRepresenter):
    """Also quotes what a plan refuses outside quotes, such as a typeset minus."""

    def _text(self, text: str) -> object:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if slips.in_text(text) else None)


_Quoting.add_representer(str, _Quoting._text)


def as_yaml(value: object, *, on_one_line: bool = False) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Quoting
    yaml.default_flow_style, yaml.width = on_one_line or None, 1 << 30
    yaml.representer.sort_base_mapping_type_on_output = False  # outcomes are tried in order
    yaml.dump(value, text)
    return text.getvalue()
