"""The exception and the warning that poe-cvx raises for its input."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message refers to. Each interface formats it in its own syntax.

    Parameters
    ----------
    name : str
        The Python name of the parameter.
    value : object, optional
        The value that the message reports or suggests.
    function : str, optional
        The function that takes the parameter, if it is not the one that was called.

    Examples
    --------
    >>> print(Parameter("constraints", "votes"), Parameter("columns", function="import_comparisons"))
    constraints='votes' import_comparisons(columns=...)
    """

    name: str
    value: object = ...
    function: str = ""

    def __str__(self) -> str:
        argument = f"{self.name}={'...' if self.value is ... else repr(self.value)}"
        return f"{self.function}({argument})" if self.function else argument


class StructuredMessage(Exception):
    """An exception whose message is the concatenation of its arguments, which are strings and `Parameter`s."""

    def __str__(self) -> str:
        return self.format_message(str)

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Return the message, with each `Parameter` formatted by `format_parameter`.

        Parameters
        ----------
        format_parameter : callable
            Maps a `Parameter` to its text, such as a command-line option.
        """
        return "".join(format_parameter(part) if isinstance(part, Parameter) else str(part) for part in self.args)

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter that the message refers to, or None."""
        return next((part.name for part in self.args if isinstance(part, Parameter)), None)


class InputError(StructuredMessage, ValueError):
    """Raised for invalid input. The message is one line: the location, the cause and the remedy.

    Attributes
    ----------
    parameter : str or None
        The name of the first parameter that the message refers to.
    """


class DataWarning(StructuredMessage, UserWarning):
    """Issued for input that is used after an adjustment, such as dropping degenerate rows."""


def check_integer(name: str, value: object, minimum: int) -> None:
    """Raise InputError unless `value`, the value of parameter `name`, is an integer >= `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}; it must be an integer, {minimum} or more")
