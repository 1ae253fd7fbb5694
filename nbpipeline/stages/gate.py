"""The decision whether tonight's candidate replaces the live model."""

from dataclasses import dataclass
from functools import cache

from nbpipeline.config import Pipeline
from nbpipeline.core.diagnostics.metrics import loss_gap
from nbpipeline.core.settings import Feature
from nbpipeline.stages.run import Run, needed
from nbpipeline.stages.summaries import merged
from nbpipeline.store import ledger, models
from nbpipeline.store.records import Fitted, LedgerEntry, ModelVersion

# Standard errors by which a candidate must lose before the loss counts as more than noise.
BEYOND_NOISE = 2.0


@dataclass(frozen=True)
class _Comparison:
    worse: bool
    reason: str


def decide(run: Run, candidate: ModelVersion) -> Fitted:
    compare = cache(lambda live: _compare(run, candidate, models.version(run.store, live)))
    decisions: list[Fitted] = []

    def judge(head: LedgerEntry | None) -> tuple[str, str]:
        if head and head.live == candidate.version:
            promoted = head.action == "promote"
            return ("promoted", head.reason) if promoted else ("unchanged", "It is already live.")
        if candidate.objection:
            return "rejected", candidate.objection
        if head and head.hold:
            return "held", f"A rollback holds {head.live} live. Lift it with `rollback --lift`."
        if head and head.by == ledger.BY_THE_GATE and head.day > run.day:
            return "held", f"The run for {head.day} has already been to the gate."
        if head and head.by != ledger.BY_THE_GATE and _was_live(run, candidate):
            return "held", f"It was live, and {head.by} replaced it by hand."
        first = _Comparison(worse=False, reason="It beats the base rate, and no model was live.")
        comparison = compare(head.live) if head and head.live else first
        if comparison.worse:
            return "rejected", comparison.reason
        return "awaiting approval" if run.pipeline.gate.approval else "promoted", comparison.reason

    def next_entry(head: LedgerEntry | None) -> LedgerEntry | None:
        outcome, reason = judge(head)
        fitted = {"candidate": candidate.version, "outcome": outcome, "reason": reason}
        decisions.append(Fitted.model_validate(fitted))
        version = candidate.version
        if head and (head.version, head.reason) == (version, reason):
            return None
        if outcome == "rejected":
            return ledger.rejection(
                head, version, day=run.day, at=run.now, by=ledger.BY_THE_GATE, reason=reason
            )
        if outcome != "promoted":
            return None
        return LedgerEntry(
            action="promote",
            version=version,
            live=version,
            hold=False,
            day=run.day,
            at=run.now,
            by=ledger.BY_THE_GATE,
            reason=reason,
        )

    ledger.append(run.store, next_entry)
    return decisions[-1]


def _was_live(run: Run, version: ModelVersion) -> bool:
    return any(entry.live == version.version for entry in ledger.entries(run.store))


def mismatch(pipeline: Pipeline, version: ModelVersion) -> str | None:
    """Why the version cannot score this pipeline's rows, as its file now stands."""
    for key in ("target", "positive"):
        if (then := version.settings.get(key)) != getattr(pipeline, key):
            return f"it was trained with {key} {then!r}"
    features, derived = pipeline.features or {}, version.settings.get("derive", {})
    for name in (*derived, *version.settings["features"]):
        if name != pipeline.id and derived.get(name) != pipeline.derive.get(name):
            return f"{name!r} was derived in another way when it was trained"
    for name, feature in version.settings["features"].items():
        kind = Feature.model_validate(feature).type
        if name not in features or features[name].type != kind:
            return f"it needs the {kind} column {name!r}"
    return None


def _compare(run: Run, candidate: ModelVersion, live: ModelVersion) -> _Comparison:
    if why := mismatch(run.pipeline, live):
        return _Comparison(False, f"It beats the base rate; {live.version} cannot stay, as {why}.")
    window = needed(run.record.validated).window
    if candidate.probe and live.probe:
        files, unseen = [window[0].summaries[0]], "the held-out rows"
    else:
        days = [day for day in candidate.held_out_days if day not in live.learnt]
        files = [file for day in window if day.day in days for file in day.summaries]
        unseen = " to ".join(map(str, sorted({*days[:1], *days[-1:]})))
    if not files:
        return _Comparison(
            False, f"It beats the base rate. No recent day is new to {live.version} to compare on."
        )
    sample = merged(run, files).sample
    new, old = (models.load_file(run.store, one.probe or one.model) for one in (candidate, live))
    gap = loss_gap(
        new.classes,
        new.probabilities(sample.table),
        old.classes,
        old.probabilities(sample.table),
        sample.labels,
        sample.weights,
    )
    worse = gap.z > BEYOND_NOISE and gap.a > gap.b * (1 + run.pipeline.gate.tolerance)
    better = gap.z < -BEYOND_NOISE
    verdict = "worse beyond noise" if worse else "better" if better else "about as good"
    return _Comparison(
        worse,
        f"On {unseen}, which neither learnt from, its log loss is {gap.a:.4f} against "
        f"{gap.b:.4f} for {live.version}: {verdict}.",
    )
