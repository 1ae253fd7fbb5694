"""What `transform` and `balance` hand to the next stage: in memory, and else through the store."""

from collections.abc import Callable

from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary, balancing
from nbpipeline.core.transforms import TransformChoice
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.summaries import merged, merged_days
from nbpipeline.store.records import Balanced, Transformed


class Choices(Result):
    columns: dict[str, TransformChoice]


def window_summary(run: Run, transformed: Transformed) -> Summary:
    """The rows that the model learns from."""
    learnt = set(transformed.learnt_days)
    days = [day for day in needed(run.record.validated).window if day.day in learnt]
    return _summary(run, transformed, lambda: merged_days(run, days))


def balanced_summary(run: Run, balanced: Balanced) -> Summary:
    def balance() -> Summary:
        summary = window_summary(run, needed(run.record.transformed))
        return balancing.balance(summary, run.pipeline.recipe)

    return _summary(run, balanced, balance)


def hand_over(run: Run, summary: Summary) -> str | None:
    return run.store.put(run.day, summary.to_parquet()) if run.hands_over else None


def _summary(run: Run, result: Transformed | Balanced, make: Callable[[], Summary]) -> Summary:
    if result.fingerprint not in run.summaries:
        file = result.summary
        run.summaries[result.fingerprint] = merged(run, [file]) if file else make()
    return run.summaries[result.fingerprint]
