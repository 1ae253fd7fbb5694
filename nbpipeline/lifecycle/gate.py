"""The decision whether tonight's candidate replaces the live model."""

from functools import cache
from typing import Literal, NamedTuple

from nbpipeline.core.diagnostics.metrics import loss_gap
from nbpipeline.days.quality import held_out_samples
from nbpipeline.days.request import RunRequest
from nbpipeline.days.workspace import Workspace
from nbpipeline.store import ledger, models
from nbpipeline.store.records import Fitted, Ingested, LedgerEntry, ModelVersion, Validated

# Standard errors by which a candidate must lose before the loss counts as more than noise.
BEYOND_NOISE = 2.0


class GateOutcome(NamedTuple):
    outcome: Literal["passed", "rejected", "held"]
    reason: str


def decide(
    space: Workspace,
    request: RunRequest,
    ingested: Ingested,
    validated: Validated,
    candidate: ModelVersion,
) -> Fitted:
    """Judges the candidate, and records a promotion or a rejection in the ledger."""
    store, version = space.store, candidate.version
    decisions: list[Fitted] = []

    @cache
    def compare(live: str) -> GateOutcome:
        return _compare(space, ingested, validated, candidate, models.version(store, live))

    def judge(head: LedgerEntry | None) -> tuple[str, str]:
        if head and head.live == version:
            if head.action == "promote" and candidate.day == request.day:
                return "promoted", head.reason
            return "unchanged", "The live model learnt from the same rows and settings."
        if candidate.objection:
            return "rejected", candidate.objection
        if head and head.hold:
            return "held", f"A rollback holds {head.live} live. Lift it with `rollback --lift`."
        if head and head.by == ledger.BY_THE_GATE and head.day > request.day:
            return "held", f"The run for {head.day} has already been to the gate."
        if head and head.by != ledger.BY_THE_GATE and version in ledger.ever_live(store):
            return "held", f"It was live, and {head.by} replaced it by hand."
        first = GateOutcome("passed", "It beats the base rate, and no model was live.")
        outcome, reason = compare(head.live) if head and head.live else first
        if outcome != "passed":
            return outcome, reason
        return "awaiting approval" if space.pipeline.gate.approval else "promoted", reason

    def next_entry(head: LedgerEntry | None) -> LedgerEntry | None:
        outcome, reason = judge(head)
        fitted = {"candidate": version, "outcome": outcome, "reason": reason}
        decisions.append(Fitted.model_validate(fitted))
        if head and (head.version, head.reason) == (version, reason):
            return None
        if outcome == "rejected":
            return ledger.rejection(
                head, version, day=request.day, at=request.now, by=ledger.BY_THE_GATE, reason=reason
            )
        if outcome != "promoted":
            return None
        return LedgerEntry(
            action="promote",
            version=version,
            live=version,
            hold=False,
            day=request.day,
            at=request.now,
            by=ledger.BY_THE_GATE,
            reason=reason,
        )

    ledger.append(store, next_entry)
    return decisions[-1]


def _compare(
    space: Workspace,
    ingested: Ingested,
    validated: Validated,
    candidate: ModelVersion,
    live: ModelVersion,
) -> GateOutcome:
    """Both models score the same held-out rows, each with its own inputs."""
    pipeline = space.pipeline
    days, unseen = list(validated.window), "the held-out rows"
    if pipeline.dated:
        # The models are compared through their twins, which never learnt their held-out days.
        seen = live.learnt.keys() - live.held_out_days
        new_to_both = [day for day in candidate.held_out_days if day not in seen]
        days = [day for day in days if day.day in new_to_both]
        unseen = " to ".join(map(str, sorted({*new_to_both[:1], *new_to_both[-1:]})))
    if not days:
        reason = f"It beats the base rate. No recent day is new to {live.version} to compare on."
        return GateOutcome("passed", reason)
    trained = pipeline.as_trained(live.settings)
    for_new, for_old = held_out_samples(space, ingested, days, [pipeline, trained])
    new, old = (models.load_file(space.store, one.probe or one.model) for one in (candidate, live))
    gap = loss_gap(
        new.classes,
        new.probabilities(for_new.table),
        old.classes,
        old.probabilities(for_old.table),
        for_new.labels,
        for_new.weights,
    )
    worse = gap.z > BEYOND_NOISE and gap.a > gap.b * (1 + pipeline.gate.tolerance)
    better = gap.z < -BEYOND_NOISE
    verdict = "worse beyond noise" if worse else "better" if better else "about as good"
    reason = (
        f"On {unseen}, which neither learnt from, its log loss is {gap.a:.4f} against "
        f"{gap.b:.4f} for {live.version}: {verdict}."
    )
    if not worse:
        return GateOutcome("passed", reason)
    if candidate.settings != live.settings:
        command = f"nbpipeline promote {pipeline.file.name} {candidate.version}"
        reason += f" The pipeline file has changed since. If that was meant: {command}"
    same_inputs = pipeline.reads_alike(trained, pipeline.features.keys() | trained.features)
    return GateOutcome("rejected" if same_inputs else "held", reason)
