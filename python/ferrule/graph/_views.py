"""Lists and dicts that are live views of a graph: changing one changes the graph."""

import numbers
from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence
from typing import Any, NoReturn, overload

import numpy as np

from ferrule import _core


def names_of(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"a list of tensors' names is needed, such as [{names!r}]")
    listed = list(names)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name is a str, not {name!r}")
    return listed


class Names(MutableSequence[str]):
    """A live list of tensor names."""

    def __init__(self, get: Callable[[], list[str]], put: Callable[[list[str]], None]) -> None:
        self._get = get
        self._put = put

    def _change(self, change: Callable[[list[str]], object]) -> None:
        names = self._get()
        change(names)
        self._put(names_of(names))

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return self._get()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._change(lambda names: names.__setitem__(index, value))

    def __delitem__(self, index: int | slice) -> None:
        self._change(lambda names: names.__delitem__(index))

    def insert(self, index: int, value: str) -> None:
        self._change(lambda names: names.insert(index, value))

    def copy(self) -> list[str]:
        return self._get()

    def __iter__(self) -> Iterator[str]:
        return iter(self._get())

    def __len__(self) -> int:
        return len(self._get())

    def __add__(self, other: Iterable[str]) -> list[str]:
        return [*self, *other]

    def __radd__(self, other: Iterable[str]) -> list[str]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Names) and self._get() == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(self._get())


class _FrozenList(list[Any]):
    """A copy of an attribute. A change in place would not reach the graph, so it is an error."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("an attribute changes as a whole: assign a new list to it")

    __setitem__ = __delitem__ = append = extend = insert = _refuse
    pop = remove = clear = sort = reverse = _refuse

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)


def _kind_of(items: list[Any], old: list[Any]) -> str | None:
    """The attribute kind for these items. A whole number stays a float if the old value was one."""
    if all(isinstance(item, str | bytes) for item in items or old or [0]):
        return "text"
    if not all(isinstance(item, numbers.Real | np.bool_) for item in items):
        return None
    is_whole = all(isinstance(item, numbers.Integral | np.bool_) for item in items)
    return "int" if is_whole and not any(isinstance(item, float) for item in old) else "float"


def typed_attribute(name: str, value: Any, old: Any = None) -> tuple[str, Any]:
    """An attribute's kind and its value, as _core.Node.set_attribute takes them."""
    if hasattr(value, "raw_data"):
        from onnx import numpy_helper

        value = numpy_helper.to_array(value)
    if isinstance(value, np.ndarray) and not isinstance(old, list):
        return "tensor", value
    is_list = isinstance(value, list | tuple | range | np.ndarray)
    items = list(value) if is_list else [value]
    kind = _kind_of(items, old if isinstance(old, list) else [old] if old is not None else [])
    if kind is None:
        raise TypeError(
            f'the attribute "{name}" must be a number, a text, a list of those or an array, '
            f"not {value!r}"
        )
    plain = [int(i) if kind == "int" else float(i) if kind == "float" else i for i in items]
    return (kind + "s", plain) if is_list else (kind, plain[0])


class Attributes(MutableMapping[str, Any]):
    """A node's attributes, except those that hold subgraphs or types."""

    def __init__(self, node: _core.Node) -> None:
        self._node = node

    def __getitem__(self, name: str) -> Any:
        value = self._node.attributes()[name]
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return _FrozenList(value) if isinstance(value, list) else value

    def __setitem__(self, name: str, value: Any) -> None:
        old = self._node.attributes().get(name)
        self._node.set_attribute(name, *typed_attribute(name, value, old))

    def __delitem__(self, name: str) -> None:
        if name not in self._node.attributes():
            raise KeyError(name)
        self._node.erase_attribute(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._node.attributes())

    def __len__(self) -> int:
        return len(self._node.attributes())

    def __repr__(self) -> str:
        return repr(self._node.attributes())
