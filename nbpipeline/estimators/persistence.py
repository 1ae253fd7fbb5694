"""Saving and loading estimators without pickle, so that loading a file never runs its code.

The file is a NumPy archive: one JSON document, and the arrays that it refers to.
"""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Self
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nbpipeline.errors import DataError

FORMAT = 1


class Saveable(BaseEstimator):  # type: ignore[misc]
    """An estimator with `save` and `load`.

    Parameters and state may hold arrays, bytes, plain values, and lists, tuples and dicts of those.
    An estimator with other state overrides `_fitted_state` and `_restore`.
    """

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted estimator to `path`, replacing it only once the file is whole."""
        check_is_fitted(self)
        arrays: dict[str, Any] = {}
        document = {
            "format": FORMAT,
            "estimator": type(self).__name__,
            "parameters": _encode(self.get_params(deep=False), arrays),
            "state": _encode(self._fitted_state(), arrays),
        }
        arrays["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
        partial = Path(f"{Path(path)}.{uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The estimator that `save` wrote to `path`. It can score, and go on learning."""
        try:
            with Path(path).open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            document = json.loads(arrays["document"].tobytes())
            version, name = document["format"], document["estimator"]
        except (BadZipFile, KeyError, ValueError) as error:
            raise DataError(_why_unreadable(Path(path))) from error
        if version != FORMAT:
            raise DataError(f"{path} was saved by another version of nbpipeline. Fit it again.")
        if name != cls.__name__:
            raise DataError(f"{path} holds a {name}, not a {cls.__name__}. Use {name}.load().")
        estimator = cls(**_decode(document["parameters"], arrays))
        estimator._restore(_decode(document["state"], arrays))
        return estimator

    def _fitted_state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        return {
            name: value
            for name, value in vars(self).items()
            if name not in parameters and name != "_metadata_request"
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


def _why_unreadable(path: Path) -> str:
    """A pipeline's own files are JSON or YAML, and are easily taken for a saved estimator."""
    with path.open("rb") as file:
        is_json = file.read(1) == b"{"
    if not (is_json or path.suffix in (".yaml", ".yml")):
        return f"{path} is damaged, or was not written by save()."
    return (
        f"{path} was not written by save(). To use a pipeline's model, call nbpipeline.load() "
        "with the pipeline file, or with a file from `nbpipeline export --model`."
    )


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for `value`. Anything but a plain value becomes a [kind, content] pair."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, BaseModel):
        return _encode(value.model_dump(), arrays)
    if isinstance(value, dict):
        return ["dict", [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [_encode(item, arrays) for item in value]]
    kind = "bytes" if isinstance(value, bytes) else "array"
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype != object:
        arrays[name := f"array{len(arrays)}"] = array
        return [kind, name]
    if array.ndim != 1:
        raise DataError(f"A value of type {type(value).__name__} cannot be saved: {value!r}.")
    return ["objects", [_encode(item, arrays) for item in array]]


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case ["dict", pairs]:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case ["list", items]:
            return [_decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(_decode(item, arrays) for item in items)
        case ["objects", items]:
            return np.fromiter((_decode(item, arrays) for item in items), dtype=object)
        case ["array", name]:
            return arrays[name]
        case ["bytes", name]:
            return arrays[name].tobytes()
    return value
