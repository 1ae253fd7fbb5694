"""How far estimated quality misses on a backfilled pipeline: python -m benchmarks.estimates FILE...

Each day's estimate, and the last figure that was known on that day, are compared with what its
labels later showed. The band is the one that the pages would have drawn on the day.
"""

import sys
from statistics import fmean

from nbpipeline.config import load_pipeline
from nbpipeline.report.estimates import estimated_figures
from nbpipeline.store import Store, history


def main(*files):
    print(
        "| pipeline | figure | days | mean | estimate's error | last known figure's | in the band |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for pipeline in map(load_pipeline, files):
        store, calendar = Store.open(pipeline), pipeline.calendar
        qualities = [one for one in history.qualities(store) if not one.in_sample]
        for figure in estimated_figures(calendar, history.publications(store), qualities):
            days, own, carried = figure.track_record
            judged = figure.compared_days
            bands = [figure.interval(day, calendar.last_mature(day)) for day in judged]
            actual = [figure.measured[day] for day in judged]
            inside = fmean(b.low <= one <= b.high for b, one in zip(bands, actual, strict=True))
            print(
                f"| {pipeline.name} | {figure.name} | {days} | {fmean(actual):.3f} | {own:.3f} "
                f"| {carried:.3f} | {inside:.0%} |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
