"""Prints the JSON Schema with which editors complete and check a config."""

import json
from typing import Any

from pydantic import AliasChoices
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from robotd.config.schema import Config
from robotd.config.yaml_reader import SCRATCH_PREFIX


class _WithAliases(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        for info in schema["cls"].model_fields.values():
            if isinstance(info.validation_alias, AliasChoices):
                name, *others = info.validation_alias.choices
                result["properties"].update(dict.fromkeys(others, result["properties"][name]))
        return result


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_WithAliases)
    # A section may be left empty.
    schema["properties"] = {
        name: {"anyOf": [section, {"type": "null"}]} for name, section in schema["properties"].items()
    }
    return {
        "$schema": _WithAliases.schema_dialect,
        **schema,
        "title": "robotd config",
        "patternProperties": {f"^{SCRATCH_PREFIX}": {"description": "Skipped: a place for anchors"}},
    }


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=2))
