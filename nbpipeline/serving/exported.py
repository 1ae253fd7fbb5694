"""A model version as one JSON file, with all that it needs to score and nothing else."""

import json
from pathlib import Path
from typing import Any, Final, Self

import nbpipeline
from nbpipeline.checks.rules import needs_library, row_expectations
from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.resolved import mentions, needed_by
from nbpipeline.core.model import Model
from nbpipeline.core.results import Result
from nbpipeline.errors import DataError
from nbpipeline.schema.spelling import Spelling
from nbpipeline.scoring.scorer import Scorer
from nbpipeline.serving.version import ServedVersion
from nbpipeline.store.checksums import fingerprint

KIND: Final = "nbpipeline model"
FORMAT = 1

# Only keys that are listed leave the pipeline file, so that a new one cannot leak a secret.
_KEYS = {
    *("name", "target", "positive", "classes", "id", "features", "filter", "timezone"),
    *("decision", "reasons", "carry", "checks"),
}
_SOURCE_KEYS = {"decimal", "dates", "missing", "types"}


class ExportedModel(Result):
    version: str
    code_version: str
    # The keys of a pipeline file, with no source to read.
    settings: dict[str, Any]
    spelling: Spelling
    closes_cases: bool
    # The caller supplies those that the model reads.
    history_columns: tuple[str, ...]
    # The row expectations that only Great Expectations can run, and that are therefore left out.
    skipped_checks: tuple[str, ...]
    model: Model

    @classmethod
    def of(cls, served: ServedVersion) -> Self:
        pipeline = served.scorer.pipeline
        checks = row_expectations(pipeline)
        skipped = [one for one in checks if needs_library(pipeline, one)]
        kept = tuple(one for one in checks if one not in skipped)
        pipeline = pipeline.model_copy(
            update={"checks": pipeline.checks.model_copy(update={"expectations": kept})}
        )
        settings = pipeline.model_dump(mode="json", include=_KEYS, exclude_defaults=True)
        source = pipeline.source.model_dump(mode="json", include=_SOURCE_KEYS)
        return cls(
            version=served.scorer.version,
            code_version=nbpipeline.__version__,
            settings=settings | {"derive": _derive(served), "source": source | {"path": ""}},
            spelling=served.spelling,
            closes_cases=served.closes_cases,
            history_columns=served.history_columns,
            skipped_checks=tuple(
                f"{one.type} on {', '.join(sorted(one.columns))}" for one in skipped
            ),
            model=served.scorer.model,
        )

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            document = json.loads(file.read_bytes())
        except ValueError:
            raise _damaged(file) from None
        if not isinstance(document, dict) or document.get("kind") != KIND:
            raise DataError(
                f"{file} is not an exported model. Give `load` the pipeline file, or write one "
                "with: nbpipeline export FILE --model -o model.json"
            )
        if document.get("format") != FORMAT:
            raise DataError(f"{file} was exported by a newer nbpipeline. Upgrade this one.")
        if document.get("checksum") != fingerprint(document.get("content")):
            raise _damaged(file)
        return cls.model_validate(document["content"])

    def text(self) -> str:
        content = json.loads(self.to_json())
        header = {"kind": KIND, "format": FORMAT, "checksum": fingerprint(content)}
        return json.dumps(header | {"content": content}, separators=(",", ":")) + "\n"

    def served(self, file: Path) -> ServedVersion:
        pipeline = ResolvedPipeline.model_validate(self.settings).located_at(file)
        scorer = Scorer(pipeline, self.model, self.version)
        return ServedVersion(
            scorer,
            self.spelling,
            self.closes_cases,
            self.history_columns,
            None,
            self.skipped_checks,
        )


def _derive(served: ServedVersion) -> dict[str, str]:
    """The derived columns that scoring reads."""
    pipeline = served.scorer.pipeline
    target = pipeline.target if served.closes_cases else None
    costs = pipeline.decision.cost_expressions.values()
    texts = list(filter(None, (pipeline.filter, target, *costs)))
    named = [name for name in pipeline.derive if mentions(texts, name)]
    return needed_by(
        pipeline.derive, [*pipeline.features, *pipeline.carry, pipeline.id or "", *named]
    )


def _damaged(file: Path) -> DataError:
    return DataError(f"{file} is damaged, or was edited. Export the model again.")
