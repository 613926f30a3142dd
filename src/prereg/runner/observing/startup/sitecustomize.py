"""Python imports this module as it starts. It begins the tracing, and then makes way for the user's own.

It has no annotations, so that any Python can parse it.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_FOLDER = os.environ.get("PREREG_TRACE", "")

if os.path.isdir(_FOLDER) and not hasattr(sys, "addaudithook"):
    open(os.path.join(_FOLDER, "untraced-python"), "w").close()
elif os.path.isdir(_FOLDER):
    _TRACER = __import__("prereg_tracer").Tracer(_FOLDER)
    __import__("prereg_wrappers").install(_TRACER)
    __import__("prereg_audit").install(_TRACER)
    # As Python exits, it empties the modules that are listed here, and the hooks can still be called then.
    del sys.modules["prereg_tracer"], sys.modules["prereg_wrappers"], sys.modules["prereg_audit"]
    del sys.modules["prereg_seals"]

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]

# If the user has no such module, this raises the ImportError that Python expects and ignores.
_THIS_MODULE = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
