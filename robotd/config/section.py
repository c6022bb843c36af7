"""What every section of the schema shares."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NewType

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema


class Section(BaseModel):
    # Strict, so that `true` is no number; an unknown key is a typo until proven otherwise.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Verbatim = NewType("Verbatim", str)  # text that keeps the blanks and line ends around it


@dataclass(frozen=True, eq=False)
class OneOf:
    """Validates a value as the one form that its YAML shape selects.

    A plain union would report a failure for every form, and bury the line that is wrong.
    """

    forms: dict[type | str, Any]  # by shape, or by a key that only that form of mapping has
    expected: str

    def __get_pydantic_core_schema__(self, _source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        adapters = {shape: TypeAdapter(form) for shape, form in self.forms.items()}

        def validate(value: Any) -> Any:
            shape = float if type(value) is int else dict if isinstance(value, BaseModel) else type(value)
            if shape is dict and (key := next((key for key in dict(value) if key in adapters), None)):
                return adapters[key].validate_python(value, strict=True)
            if shape not in adapters:
                raise ValueError(f"expected {self.expected}")
            if shape is float and not math.isfinite(value):
                raise ValueError("expected a finite number")
            return adapters[shape].validate_python(value, strict=True)

        documented = core_schema.union_schema([handler.generate_schema(form) for form in self.forms.values()])
        return core_schema.no_info_plain_validator_function(validate, json_schema_input_schema=documented)


def one_of(
    *,
    expected: str,
    number: Any = None,
    text: Any = None,
    sequence: Any = None,
    mapping: Any = None,
    **keyed: Any,
) -> OneOf:
    forms: dict[type | str, Any] = {float: number, str: text, list: sequence, dict: mapping}
    forms.update(keyed.items())
    return OneOf({shape: form for shape, form in forms.items() if form is not None}, expected)
