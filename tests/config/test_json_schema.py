import json

import jsonschema
import pytest
import yaml

from robotd.config.json_schema import config_schema
from robotd.config.loader import PACKAGED, load_config

SHIPPED = json.loads((PACKAGED / "robotd.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SHIPPED)


def test_the_shipped_schema_is_current():
    VALIDATOR.check_schema(SHIPPED)
    assert config_schema() == SHIPPED, "run: python -m robotd.config.json_schema > config/robotd.schema.json"


@pytest.mark.parametrize("path", sorted(PACKAGED.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_satisfy_the_schema_and_the_loader(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))
    assert load_config(path).value.model_fields_set


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("demons: {a: {β: 0.1, λ: 0.5, π: forward, I: 1, z: bump}}", True),
        ("x-common: {beta: 0.1}\nsignals:", True),
        ("demons: {a: {betta: 0.1, z: bump}}", False),
        ("demons: {a: {beta: 1.5, z: bump}}", False),
        ("learning: {ratio: wild}", False),
    ],
)
def test_an_editor_would_mark_the_mistakes(text, valid):
    assert VALIDATOR.is_valid(yaml.safe_load(text)) == valid
