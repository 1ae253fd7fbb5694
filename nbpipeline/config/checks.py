"""What the rows must satisfy."""

from typing import Any

from pydantic import Field

from nbpipeline.core.settings import Settings, Share


class Checks(Settings):
    tolerance: Share = 0.01
    min_rows: int = Field(1, ge=1)
    expectations: tuple[dict[str, Any], ...] = ()
