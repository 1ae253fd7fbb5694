"""The pipeline file. Loading one reads no data and imports no heavy library."""

from nbpipeline.config.loading import load_pipeline
from nbpipeline.config.pipeline import Pipeline

__all__ = ["Pipeline", "load_pipeline"]
