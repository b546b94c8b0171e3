"""Objects that a file describes by the arguments that make them."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

CLASSES: dict[str, type["Storable"]] = {}  # all that a file may name


class Storable:
    """A subclass that keeps each argument as `self.name` or `self._name` needs nothing more.

    Arguments may be numbers, text, arrays, lists, dicts, other storables and `UserFunction`s.
    The names of the class and its arguments are part of the file format.
    """

    _uncompared: ClassVar[tuple[str, ...]] = ()  # settings in which equal objects may differ

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("spectralflow."):
            CLASSES[cls.__name__] = cls

    def _settings(self) -> dict[str, Any] | str:
        """The arguments, or a name that stands for the object wherever it is an argument."""
        return {
            name: getattr(self, name if name in vars(self) else f"_{name}")
            for name in inspect.signature(type(self)).parameters
        }

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "Storable":
        construct: Callable[..., Storable] = cls
        return construct(**settings)


class AbsentFunction:
    """Stands for a user's function in what was loaded, since files hold no code."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arguments: Any) -> Any:
        raise ValueError(
            f"this needs your own function {self.__name__}, and files hold no code. State the flow "
            "again, and pass it: sf.load(path, flow=flow), or sf.resume(path, flow=flow)."
        )
