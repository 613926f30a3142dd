"""Small real virtual environments, made in a moment by linking packages from the one that runs the tests."""

import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

FOR_CALLS = ("msgspec",)
FOR_WORKERS = (
    *FOR_CALLS,
    *("duckdb", "kingfisher-secret-scanner", "numpy", "packaging", "pydantic", "ruamel.yaml"),
    *("annotated-types", "pydantic-core", "typing-extensions", "typing-inspection"),
)


class Environment:
    def __init__(self, folder, linked):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        for name in linked:
            installed = distribution(name)
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                (self.site / top).symlink_to(installed.locate_file(top))

    def install(self, name, version, code=""):
        for old in self.site.glob(f"{name}-*.dist-info"):
            old.rmdir()
        (self.site / f"{name}-{version}.dist-info").mkdir()
        (self.site / f"{name}.py").write_text(f"VERSION = {version!r}\n{code}")
