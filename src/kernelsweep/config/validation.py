"""The building blocks of the config's models: their base class, and the value types with their validation."""

import math
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from kernelsweep.backends.nvidia.ncu.metric_names import entries_of
from kernelsweep.config.placeholder_syntax import names_in, split_words, validate_command
from kernelsweep.errors import suggestion
from kernelsweep.model.axis_values import Scalar, Value, as_text

T = TypeVar("T")


class UnknownKey(ValueError):
    """A validation error about one key of a mapping: it is unknown, or not allowed there."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class Model(BaseModel):
    """The base class of the config's mappings: immutable, and an unknown key is an error with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if data is None:
            return {}
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKey(key, f"unknown key. {suggestion(key, cls.model_fields)}")
        return data


def scalar(value: Any) -> Scalar:
    """Validates a single value: text, a finite number or a boolean."""
    if isinstance(value, dict):
        raise ValueError("expected one value, not a mapping. Text that starts with '{' needs quotes.")
    if not isinstance(value, str | int | float):
        raise ValueError("expected one value: text, a number, true or false.")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a command cannot carry a NUL character. Remove it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("the number is too large. Put quotes around it to pass it as text.")
    return value


def listed(value: Any) -> Any:
    """Wraps a single value in a list."""
    return value if isinstance(value, list) else [value]


def _value(value: Any) -> Value:
    return [scalar(item) for item in value] if isinstance(value, list) else scalar(value)


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        is_named_group = "unknown extension ?<" in str(error)
        hint = "A named group is written (?P<name>...)." if is_named_group else "Put '\\' before a literal bracket."
        raise ValueError(f"not a regular expression ({error}). {hint}") from None
    return pattern


def _metrics(written: str) -> str:
    for entry in entries_of([written]):
        if entry.startswith("regex:"):
            _regex(entry.removeprefix("regex:"))
    return written


def _template(text: str) -> str:
    names_in(text)
    return text


def _words(text: str) -> str:
    split_words(text)
    return text


def _switch_or_command(value: Any) -> bool | str:
    word = "false" if value is None else as_text(scalar(value)).lower()
    if word in ("true", "false"):
        return word == "true"
    if word in ("yes", "no", "on", "off", "0", "1"):
        raise ValueError("expected true, false or a command.")
    return validate_command(as_text(value))


def _package_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name):
        raise ValueError("expected a package's name, without a version. The installed one is what counts.")
    return name


def _function_name(written: str) -> str:
    source, _, name = written.rpartition(":")
    if not (source.strip() == source != "" and re.fullmatch(r"[\w.{}]+", name)) or source.endswith(":"):
        raise ValueError("expected FILE:NAME or MODULE:NAME, such as norm.py:fused, without spaces at the colon.")
    return written


def _modules_or_switch(value: Any) -> bool | list[str]:
    words = [word for each in listed(False if value is None else value) for word in as_text(scalar(each)).split()]
    if [word.lower() for word in words] in (["true"], ["false"]):
        return words[0].lower() == "true"
    names = [name for word in words for name in word.split(",") if name]
    for name in names:
        if not all(map(str.isidentifier, name.split("."))) or name.lower() in ("yes", "no", "on", "off"):
            raise ValueError("expected true, false, or modules' names as `import` takes them, such as [torch, triton].")
    return names or False


def _backward(value: Any) -> bool | str:
    word = "false" if value is None else as_text(scalar(value)).lower()
    if word not in ("true", "false", "only"):
        raise ValueError("expected true, false or only.")
    return word if word == "only" else word == "true"


def _expression(text: str) -> str:
    bare = re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`""", "", text)
    if sum(map(bare.count, "([")) != sum(map(bare.count, ")]")):
        raise ValueError(f"'{text}' has an unmatched bracket. Within [ ] or {{ }}, text with a comma needs quotes.")
    return text


def _placeholder_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("this names a placeholder, so use only letters, digits and _.")
    return name


def _variable_name(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("an environment variable's name cannot be empty or hold '='.")
    return name


Text = Annotated[str, BeforeValidator(lambda value: as_text(scalar(value)))]
Words = Annotated[Text, AfterValidator(_words)]
Template = Annotated[Text, AfterValidator(_template)]
Command = Annotated[Text, AfterValidator(validate_command)]
Regex = Annotated[Text, AfterValidator(_regex)]
Expression = Annotated[Text, AfterValidator(_expression)]
PlaceholderName = Annotated[Text, AfterValidator(_placeholder_name)]
Metrics = Annotated[Text, AfterValidator(_metrics)]
Environment = dict[Annotated[Text, AfterValidator(_variable_name)], Template]
# Pydantic's own float would drop the spelling that the user wrote.
AnyScalar = Annotated[Scalar, PlainValidator(scalar, json_schema_input_type=Scalar)]
AnyValue = Annotated[Value, PlainValidator(_value, json_schema_input_type=Value)]
PackageName = Annotated[Text, AfterValidator(_package_name)]
SwitchOrCommand = Annotated[bool | str, PlainValidator(_switch_or_command, json_schema_input_type=bool | str)]
FunctionName = Annotated[Template, AfterValidator(_function_name)]
Modules = Annotated[bool | list[str], PlainValidator(_modules_or_switch, json_schema_input_type=bool | str | list[str])]
Backward = Annotated[bool | str, PlainValidator(_backward, json_schema_input_type=bool | Literal["only"])]
OneOrMore = Annotated[list[T], BeforeValidator(listed)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
