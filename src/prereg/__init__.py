"""An append-only pre-registration ledger with a gated runner. Start from `Study`, or from `require_gate`."""

from importlib import import_module

from prereg.version import __version__ as __version__

TYPE_CHECKING = False  # importing `typing` would take longer than the rest of `prereg --help`
if TYPE_CHECKING:
    from prereg.api import *  # noqa: F403
else:
    # `prereg.power` is a function of the API, and also the name of a sub-package. Python makes a
    # sub-package an attribute of its parent once, when it is first imported. Importing it here (it is
    # only a docstring) and removing that attribute leaves the name to the function for good.
    # `from prereg.power.x import y` still works, since it finds the sub-package in `sys.modules`.
    import_module("prereg.power")
    del globals()["power"]

    def __getattr__(name: str) -> object:
        """Return a name of the API, which is imported on first use so that `import prereg` stays fast."""
        # Tools probe modules for private names such as `__wrapped__`. That must not load the API.
        if name == "__all__" or not name.startswith("_"):
            api = import_module("prereg.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'prereg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(import_module("prereg.api").__all__)
