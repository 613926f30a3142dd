"""The setting that says where on the hub a probe's vectors are."""

from typing import Self

from pydantic import Field, model_validator

from prereg.plugins import DatasetName, ModelName
from prereg.registry.planfile.schema import Model, Text


class HubVectors(Model):
    """Vectors in a repository on the hub, which is fixed at its commit."""

    model: ModelName | None = Field(None, description="The repository, if it is a model's.")
    dataset: DatasetName | None = Field(None, description="The repository, if it is a dataset's.")
    path: Text = Field(description="The file or folder in it. Only that is downloaded.")

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if bool(self.model) == bool(self.dataset):
            raise ValueError("name the repository as either a `model` or a `dataset`.")
        if self.model and self.model.startswith("./"):
            raise ValueError("this is a folder of the study, so give it as `vectors`.")
        if self.path.startswith("/") or ".." in self.path:
            raise ValueError("`path` is inside the repository.")
        return self

    @property
    def address(self) -> str:
        """Return the address by which the file or folder is fetched."""
        repository = self.model or f"datasets/{self.dataset}"
        return f"{repository}/{self.path}"
