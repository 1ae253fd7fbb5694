"""The pipeline file. Loading one reads no data and imports no heavy library."""

from nbpipeline.config.loading import load_pipeline
from nbpipeline.config.pipeline import Pipeline
from nbpipeline.config.resolved import ResolvedPipeline

__all__ = ["Pipeline", "ResolvedPipeline", "load_pipeline"]
