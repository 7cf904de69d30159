"""Values of axes, variables and attributes, which reach a command as the user wrote them."""

from typing import Self

Scalar = str | int | float | bool
Value = Scalar | list[Scalar]


class WrittenFloat(float):
    """A number that remembers its spelling, so that `1.10` does not become `1.1`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


class WrittenKey(str):
    """A mapping key as a string, which also remembers the type that it was written in, for use as an axis value."""

    typed: Scalar


def as_text(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.text if isinstance(value, WrittenFloat) else str(value)


def same_value(written: Scalar, actual: Scalar | None) -> bool:
    """Whether a filter's value selects a cell's: `0.9` selects the number 0.90 and the text "0.9"."""
    if actual is None:
        return False
    both_numbers = all(isinstance(v, int | float) and not isinstance(v, bool) for v in (written, actual))
    return written == actual if both_numbers else as_text(written) == as_text(actual)
