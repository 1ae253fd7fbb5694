"""Who is told when something needs attention."""

from datetime import timedelta
from typing import Any

from nbpipeline.config.spans import Days, Span
from nbpipeline.core.settings import Settings


class Alerts(Settings):
    notify: tuple[dict[str, Any], ...] = ()
    deadline: Span = timedelta(hours=4)
    stale_after: Days = 14
