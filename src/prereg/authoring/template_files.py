"""The example studies that ship with prereg. Their files are in the folder `templates`."""

from pathlib import Path

from prereg.errors import UsageError

TEMPLATES = Path(__file__).with_name("templates")
STARTER = "analyses/plan.yaml"
"""The path of a new study's first plan."""

TEMPLATE_PARTS = {
    "starter": ["starter"],
    "empty": [],
    "method-comparison": ["method-comparison"],
    "warmth-personas": ["chats", "warmth", "warmth-personas"],
    "warmth-sft": ["chats", "warmth", "warmth-sft"],
    "good-moments": ["chats", "good-moments"],
}
"""The folders that make up each template that `prereg init` offers."""


def files_of_template(template: str) -> dict[str, bytes]:
    """Return the files of all of a template's parts, by their paths in a study."""
    files = {}
    for part in TEMPLATE_PARTS[template]:
        files.update(files_of_part(part))
    if template == "method-comparison":
        files.update(_split_data_sets())
    return files


def files_of_part(part: str) -> dict[str, bytes]:
    """Return the files in one folder of `templates`, by their paths in a study."""
    folder = TEMPLATES / part
    files = {}
    for file in sorted(folder.rglob("*")):
        # pip compiles the templates' scripts when it installs them.
        if file.is_file() and "__pycache__" not in file.parts:
            files[str(file.relative_to(folder))] = file.read_bytes()
    return files


def _split_data_sets() -> dict[str, bytes]:
    """Return train, validation and test tables of three sets that come with scikit-learn, by their paths.

    They are written with the study, so that the test sets are files before any plan is registered.
    """
    try:
        from sklearn import datasets  # type: ignore[import-untyped]
        from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]
    except ImportError:
        raise UsageError("This template needs scikit-learn. Run `pip install scikit-learn`.") from None

    files = {}
    for name in ("wine", "breast_cancer", "digits"):
        features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        rest, test = train_test_split(range(len(labels)), test_size=0.3, stratify=labels, random_state=0)
        train, validation = train_test_split(rest, test_size=0.3, stratify=labels[rest], random_state=0)
        header = ["item", "label", *(f"x{column}" for column in range(features.shape[1]))]
        for split, items in {"train": train, "validation": validation, "test": test}.items():
            lines = [",".join(header)]
            for item in sorted(items):
                lines.append(",".join(f"{value:g}" for value in (item, labels[item], *features[item])))
            files[f"data/{name}/{split}.csv"] = "\n".join([*lines, ""]).encode()
    return files
