"""Ambiguities in a file, each with the settings that would resolve it.

A reader raises at the first ambiguity. `read_with_retries` then repeats it with the most probable answer to
discover the others, and `collect_ambiguities` raises them all together.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from epicurves.core.errors import InputError
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.settings import TableFile

# Maximum number of answers displayed for one ambiguity.
MAX_ANSWER_COUNT = 8
# A string that YAML reads back unchanged without quotes.
PLAIN_YAML_STRING = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[^\W\d][\w-]*", re.I)

Spec = TypeVar("Spec", bound=TableFile)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Ambiguity:
    """A property of a file that its content does not determine.

    Attributes
    ----------
    text : str
        The question for the user.
    answers : sequence of mapping
        Alternative settings that resolve it, the most probable first.
    file : str
        The file's name in the study file.
    """

    text: str
    answers: Sequence[Mapping[str, Any]]
    file: str = ""

    def __str__(self) -> str:
        prefix = f"{self.file}: " if self.file else ""
        answers = " or ".join(f"`{format_setting(answer)}`" for answer in self.answers[:MAX_ANSWER_COUNT])
        return f"{prefix}{self.text}: {answers}"


class AmbiguousInputError(InputError):
    """The input cannot be read until the user resolves its `ambiguities`."""

    def __init__(self, *ambiguities: Ambiguity) -> None:
        super().__init__(*ambiguities)
        self.ambiguities = ambiguities

    @classmethod
    def from_setting(cls, text: str, setting: str, values: Sequence[Any]) -> Self:
        """Create the error for one ambiguity, which any of the `values` of `setting` resolves."""
        return cls(Ambiguity(text, [{setting: value} for value in values]))

    def __str__(self) -> str:
        if len(self.ambiguities) == 1:
            return str(self.ambiguities[0])
        heading = f"{len(self.ambiguities)} questions about the data. Give each answer beside its `file`"
        if sum("kinds" in ambiguity.answers[0] for ambiguity in self.ambiguities) > 1:
            heading += ", and a file's `kinds` together, as in `kinds: {a: count, b: level}`"
        lines = [f"  {number}. {ambiguity}" for number, ambiguity in enumerate(self.ambiguities, 1)]
        return "\n".join([f"{heading}.", *lines])


class ReparseRequired(Exception):
    """The file must be read again with `settings` inferred from its content. `remark` tells the user."""

    def __init__(self, remark: str, settings: Mapping[str, Any]) -> None:
        self.remark, self.settings = remark, settings


def format_setting(answer: Mapping[str, Any]) -> str:
    """Format the settings in `answer` as flow-style YAML.

    >>> format_setting({"where": {"age": "0-4"}}), format_setting({"region": ["state", "no"]})
    ('where: {age: "0-4"}', 'region: [state, "no"]')
    """
    return ", ".join(f"{_format_yaml(name)}: {_format_yaml(value)}" for name, value in answer.items())


def _format_yaml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{format_setting(value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_yaml, value))}]"
    if isinstance(value, str) and PLAIN_YAML_STRING.fullmatch(value):
        return value
    # Control characters in the data are escaped, so that they do not reach the terminal.
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def read_with_retries(
    reader: Callable[[Spec, ReadDiagnostics], Result], spec: Spec, diagnostics: ReadDiagnostics
) -> Result:
    """Call `reader` until it succeeds, assuming the first answer to each ambiguity that it raises.

    The ambiguities are added to `diagnostics`. Call this within `collect_ambiguities`, which discards a
    result that depends on an assumed answer.
    """
    while True:
        attempt_diagnostics, previous_spec = ReadDiagnostics(), spec
        try:
            result = reader(spec, attempt_diagnostics)
        except ReparseRequired as signal:
            diagnostics.remarks.append(("strata", f"{spec.key}: {signal.remark}"))
            spec = _apply_answer(spec, signal.settings)
        except AmbiguousInputError as error:
            for ambiguity in (replace(each, file=spec.key) for each in error.ambiguities):
                # A week 53 that only one numbering has leaves no choice.
                is_settled = [list(answer) for answer in ambiguity.answers] == [["weeks"]]
                if not is_settled and ambiguity not in diagnostics.ambiguities:
                    diagnostics.ambiguities.append(ambiguity)
                spec = _apply_answer(spec, ambiguity.answers[0])
            if spec.model_dump() == previous_spec.model_dump():
                raise
        else:
            diagnostics.quality_rows += attempt_diagnostics.quality_rows
            diagnostics.remarks += attempt_diagnostics.remarks
            return result


def _apply_answer(spec: Spec, answer: Mapping[str, Any]) -> Spec:
    settings = spec.model_dump(exclude_unset=True)
    for name, value in answer.items():
        if name in ("where", "kinds"):
            value = settings.get(name, {}) | value
        elif name == "missing":
            # Without duplicates, an ineffective answer leaves `spec` unchanged, which ends the retries.
            value = list(dict.fromkeys([*settings.get(name, []), *value]))
        settings[name] = value
    return spec.parse(settings)


@contextmanager
def collect_ambiguities(diagnostics: ReadDiagnostics) -> Iterator[None]:
    """On exit, raise all the ambiguities in `diagnostics` as one error.

    They take precedence over a later `InputError`, which an assumed answer may have caused.
    """
    try:
        yield
    except InputError:
        if not diagnostics.ambiguities:
            raise
    if diagnostics.ambiguities:
        raise AmbiguousInputError(*diagnostics.ambiguities) from None
