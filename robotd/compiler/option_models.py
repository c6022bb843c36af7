"""Options, and the demons that each declaration under `models` stands for."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from robotd.compiler.catalog import Catalog, beta_of_horizon
from robotd.config.agent import MAX_CHOICES, DemonConfig, ModelConfig, OptionConfig
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config
from robotd.config.yaml_reader import Place
from robotd.errors import suggest
from robotd.features.groups import count_features, tiling_expressions

MAX_ELEMENTS = 4096
AVERAGE = "average_reward"
MODEL_LAMBDA = 0.99  # A planner exploits the errors that a short trace compounds between coarse tiles.


class Elements(NamedTuple):
    """What a model predicts of the state."""

    formulas: list[str]
    signals: dict[str, str]  # for each tiling, the number of its active tile
    tilings: list[tuple[int, int]]  # the span of each among the formulas


def choices_of(config: ConfigFile, learner: str, actions: Sequence[str]) -> Sequence[str]:
    declared, models = config.value.learners[learner], config.value.models
    if declared.model is None:
        return () if declared.kind == "critic" else _with_members(config, learner) or actions
    if declared.model not in models:
        cause = f"no model is named '{declared.model}'"
        raise config.error(("learners", learner, "model"), cause, suggest(declared.model, models))
    return models[declared.model].options


def _with_members(config: ConfigFile, learner: str) -> list[str]:
    """What a learner lists under `over`, where a family of greedy demons stands for its members."""
    greedy = {name: declared for name, declared in config.value.demons.items() if declared.pi == "greedy"}
    families = Catalog(greedy).families
    choices: list[str] = []
    for name in config.value.learners[learner].over or ():
        if family := families.get(name):
            choices += map(
                family.member_name, range(family.first, family.first + family.size)[: MAX_CHOICES + 1]
            )
        else:
            choices.append(name)
    if len(choices := list(dict.fromkeys(choices))) > MAX_CHOICES:
        cause = f"with their families' members, these are over {MAX_CHOICES} choices"
        raise config.error(("learners", learner, "over"), cause, "Use smaller families.")
    return choices


def option_named(config: Config, name: str, sensors: Collection[str]) -> OptionConfig | None:
    """A declared option, or a greedy demon with its own β. A mere policy has no end."""
    catalog = Catalog({stem: family for stem, family in config.demons.items() if name.startswith(stem)})
    demon = catalog.find(name)
    if demon is None or catalog.setting(demon, "pi") != "greedy":
        return config.options.get(name)
    goal, beta = catalog.setting(demon, "goal"), catalog.setting(demon, "beta")
    if beta is None:
        beta = beta_of_horizon(catalog.setting(demon, "horizon_s"), config.loop.rate_hz)
    if goal is not None:
        beta = f"1 if {_operand(goal, config, sensors)} else {_operand(beta, config, sensors)}"
    return OptionConfig(pi=name, beta=beta)


def modelled_option(config: ConfigFile, model: str, name: str, sensors: Collection[str]) -> OptionConfig:
    declared = config.value.models[model]
    if option := option_named(config.value, name, sensors):
        return option
    if declared.beta is None:
        path = ("models", model, "options", declared.options.index(name))
        next_step = "Declare it under 'options', or give the model a beta."
        raise config.error(path, f"no option is named '{name}', so nothing says when it ends", next_step)
    return OptionConfig(pi=name, beta=declared.beta)


def elements_of(config: ConfigFile, model: str, sensors: Collection[str]) -> Elements:
    state = config.value.models[model].state
    count = sum(1 if isinstance(part, str) else count_features(part) for part in state)
    if count > MAX_ELEMENTS:
        cause = f"these are {count:,} elements, and the limit is {MAX_ELEMENTS:,}"
        raise config.error(("models", model, "state"), cause, "Use fewer tilings or bins.")
    elements = Elements([part for part in state if isinstance(part, str)], {}, [])
    for group in (part for part in state if not isinstance(part, str)):
        for tile, n_tiles in tiling_expressions(group, lambda text: _operand(text, config.value, sensors)):
            signal, first = f"{model}.tile{len(elements.signals)}", len(elements.formulas)
            elements.signals[signal] = tile
            quoted = _quoted(model, signal)
            elements.formulas.extend(f"{quoted} == {n}" for n in range(n_tiles))
            elements.tilings.append((first, len(elements.formulas)))
    if repeated := [formula for formula, count in Counter(elements.formulas).items() if count > 1]:
        raise config.error(("models", model, "state"), f"'{repeated[0]}' is already a tile", "Leave it out.")
    return elements


def with_model_demons(config: ConfigFile, sensors: Collection[str]) -> ConfigFile:
    """The config as if its models' demons and signals were written out, on the models' lines."""
    value = config.value
    if not value.models:
        return config
    sections: dict[str, dict[str, Any]] = {"signals": dict(value.signals), "demons": dict(value.demons)}
    places = Place(config.places.line, dict(config.places.children))
    for model in value.models:
        elements = elements_of(config, model, sensors)
        made: dict[str, dict[str, Any]] = {
            "signals": {**elements.signals, f"{model}.{AVERAGE}": _average_reward(value, model, sensors)},
            "demons": dict(_demons(config, model, elements.formulas, sensors)),
        }
        for section, entries in made.items():
            for name, entry in entries.items():
                if sections[section].setdefault(name, entry) != entry:
                    cause = f"the model '{model}' needs the name '{name}'"
                    raise config.error((section, name), cause, "Choose another name.")
            written = places.children.get(section, Place(None))
            line = Place(config.locate("models", model).line)
            places.children[section] = Place(
                written.line, {**written.children, **dict.fromkeys(entries, line)}
            )
    return replace(config, value=value.model_copy(update=sections), places=places)


def _demons(
    config: ConfigFile, model: str, formulas: list[str], sensors: Collection[str]
) -> Iterator[tuple[str, DemonConfig]]:
    declared: ModelConfig = config.value.models[model]
    reward = _operand(declared.reward, config.value, sensors)
    targets: dict[str, dict[str, Any]] = {
        "": {"z": formulas},
        ".ends": {"z": 1.0},
        ".reward": {"r": declared.reward},
        ".duration": {"r": 1.0},
        ".excess": {"r": f"{reward} - {_quoted(model, f'{model}.{AVERAGE}')}"},
    }
    method = declared.model_dump(include={"lam", "rate", "alpha", "bounds"}, by_alias=True)
    learning = config.value.learning
    if declared.lam is None and not (declared.rate or declared.alpha or learning.rate or learning.alpha):
        method["lambda"] = MODEL_LAMBDA
    method["baseline"] = "zero" if starts_at_zero(config.value, model) else "mean"
    if method["baseline"] == "zero" and method["bounds"] is None:  # They must grow at the pace of `ends`.
        method["bounds"] = learning.bounds or False
    for name, (suffix, target) in product(declared.options, targets.items()):
        option = modelled_option(config, model, name, sensors)
        asked = {"pi": name if name in config.value.options else option.pi, "beta": option.beta, **target}
        if option.initiation != 1:
            # The answer in a state where the option may start builds on those in which it goes on.
            starts, ends = (
                _operand(part, config.value, sensors) for part in (option.initiation, option.beta)
            )
            asked["interest"] = f"{starts} or {ends} < 1"
        # `ends` shows how far learning has got, which a baseline or bounds would hide.
        own = {"baseline": "zero", "bounds": False} if suffix == ".ends" else {}
        yield f"{model}.{name}{suffix}", DemonConfig.model_validate(asked | method | own)


def starts_at_zero(config: Config, model: str) -> bool:
    """Or else at the mean: a planner asks about supposed states, which have no reading."""
    return (config.models[model].baseline or config.learning.baseline or "zero") == "zero"


def _average_reward(config: Config, model: str, sensors: Collection[str]) -> str:
    """average() starts at its first value, which would pass for the long run for minutes after every pause.

    So the first tick with a reward counts as 0, and the average is divided by the weight of the later ones.
    """
    declared = config.models[model]
    reward, seconds = _operand(declared.reward, config, sensors), declared.average_s
    later = f"(duration(0 * {reward} == 0) > {1.5 / config.loop.rate_hz!r})"
    return f"average({later} * {reward}, {seconds!r}) / max(average({later}, {seconds!r}), 1e-15)"


def _quoted(model: str, signal: str) -> str:
    return signal if model.isidentifier() else f"`{signal}`"


def _operand(formula: float | str, config: Config, sensors: Collection[str]) -> str:
    """A name that is a whole expression needs no backticks, and inside a longer one it may."""
    return f"`{formula}`" if formula in config.signals or formula in sensors else f"({formula})"
