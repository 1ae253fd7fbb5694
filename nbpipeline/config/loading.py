"""Reading a pipeline file, with errors that name the file, the key and the nearest choice."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nbpipeline.config.pipeline import Pipeline
from nbpipeline.errors import ConfigError, suggest

MOST_NESTING = 50


class _Loader(yaml.SafeLoader):
    """YAML in which `No`, `007` and `12:30` stay text, and no key may be given twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MOST_NESTING:
            problem = f"it is nested more than {MOST_NESTING} deep, which is the limit"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be plain text; put quotes around values that hold { or ["
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in mapping:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


for _tag, _pattern in {
    "null": r"null|~|",
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"-?(0|[1-9][0-9_]*)",
    "float": r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][0-9]*[eE][-+]?[0-9]+)",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None
    )


def load_pipeline(file: str | Path) -> Pipeline:
    """The pipeline that `file` describes."""
    file = Path(file)
    try:
        given = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(
            f"{file}: {error.strerror}. Draft a pipeline file with `nbpipeline init`."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{file}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file} is not a YAML file saved as UTF-8.") from None
    if not isinstance(given, dict):
        raise ConfigError(f"{file} is not a pipeline file: it needs name, source and target.")
    try:
        return Pipeline.model_validate(given).located_at(file)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(detail, given) for detail in error.errors())
        raise ConfigError("\n".join(f"{file}: {problem}" for problem in problems)) from None


def _describe(detail: ErrorDetails, given: Any) -> str:
    keys = _typed_keys(detail, given)
    where = ".".join(keys)
    match detail["type"]:
        case "extra_forbidden":
            return f"{where} is not a key. {suggest(keys[-1], _keys_under(keys[:-1]))}"
        case "missing":
            return f"{where} is missing. Add it."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            return f"{where}: {detail['input']!r} is not valid. {suggest(detail['input'], choices)}"
        case "value_error":
            return f"{where}: {detail['ctx']['error']}" if where else str(detail["ctx"]["error"])
        case "dict_type":
            return f"{where} holds pairs of a name and a value, written like {{age: number}}."
        case "model_type":
            return f"{where} holds keys of its own: {', '.join(_keys_under(keys))}."
    # Text may be a secret that was put under the wrong key.
    shown = f", not {detail['input']!r}" if isinstance(detail["input"], int | float) else ""
    return f"{where}: {detail['msg'].replace('Input should', 'should')}{shown}."


def _typed_keys(detail: ErrorDetails, given: Any) -> list[str]:
    """The error's place as the user typed it, without pydantic's names for union members."""
    keys: list[str] = []
    for step in detail["loc"]:
        step = "target" if step == "outcome" and not keys else step
        places = range(len(given)) if isinstance(given, list) else given
        if isinstance(given, dict | list) and step in places:
            keys.append(str(step))
            given = cast(Any, given)[step]
    return [*keys, str(detail["loc"][-1])] if detail["type"] == "missing" else keys


def _keys_under(keys: list[str]) -> list[str]:
    settings: type[BaseModel] = Pipeline
    for key in keys:
        if field := settings.model_fields.get("outcome" if key == "target" else key):
            settings = next(_settings_in(field.annotation), settings)
    return [
        field.alias or name for name, field in settings.model_fields.items() if name != "outcome"
    ]


def _settings_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _settings_in(argument)
