"""Immutable model versions."""

import re
from datetime import date
from typing import TYPE_CHECKING

from nbpipeline.errors import ConfigError, suggest
from nbpipeline.store.records import ModelVersion
from nbpipeline.store.store import Store

if TYPE_CHECKING:
    from nbpipeline.core.model import Model

_NAME = re.compile(r"\d{4}-\d\d-\d\d-[0-9a-f]{8}")


def path(name: str) -> str:
    return f"models/{name}.json"


def versions(store: Store) -> list[str]:
    names = (file.removesuffix(".json") for file in store.files.names("models"))
    return [name for name in names if _NAME.fullmatch(name)]


def known(store: Store, name: str) -> str:
    """The version that a user named. Nothing else can become part of a path."""
    stored = versions(store)
    if name not in stored:
        hint = suggest(name, reversed(stored)) if stored else "Run the pipeline to train one."
        raise ConfigError(f"{store.url} has no model version {name!r}. {hint}")
    return name


def version(store: Store, name: str) -> ModelVersion:
    return store.read(path(name), ModelVersion)


def put(store: Store, day: date, model: Model) -> str:
    """Stores the model among the day's files, and returns its path."""
    file = store.put(day, model.to_json(), "json")
    store.remember(file, model.from_json, model)
    return file


def load(store: Store, name: str) -> Model:
    return load_file(store, version(store, name).model)


def load_file(store: Store, file: str) -> Model:
    from nbpipeline.core.model import Model

    return store.load(file, Model.from_json)
