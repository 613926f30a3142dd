"""`prereg.power` is the API's function, although a sub-package has the same name."""

import subprocess
import sys

import pytest

SUB_PACKAGE = "from prereg.power.assumptions import Assumptions"
API = "from prereg import power as first"


@pytest.mark.slow
@pytest.mark.parametrize("imports", [(SUB_PACKAGE, API), (API, SUB_PACKAGE)])
def test_power_is_the_function_in_any_order_of_imports(imports):
    checks = [
        "import prereg.power.analysis",
        "from prereg.power import analysis",
        "assert prereg.power is first is analysis.power",
        "assert prereg.Assumptions is Assumptions",
    ]
    subprocess.run([sys.executable, "-c", "\n".join([*imports, *checks])], check=True)
