"""Imported as `prereg`, this module puts the package that it lies in in its own place.

Putting that package's parent on the import path would bring along all that is installed beside it.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "prereg":
    _spec = spec_from_file_location("prereg", Path(__file__).parents[3] / "__init__.py")
    assert _spec and _spec.loader
    sys.modules["prereg"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["prereg"])
