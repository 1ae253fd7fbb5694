"""The file in which `transform` hands its choices to `fit`."""

from nbpipeline.core.results import Result
from nbpipeline.core.transforms import Choice


class Choices(Result):
    columns: dict[str, Choice]
