"""Prints what Python programs can use of this interpreter's packages, as JSON.

It imports them, where a reader of source would miss a lazy export that no longer loads.
Its argument is JSON too: for each module, the names to describe, or null for all public ones.
"""

import ast
import dataclasses
import enum
import inspect
import json
import sys
import textwrap
import typing
from contextlib import suppress
from importlib import import_module

PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ssa_")


def public_names(module):
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if name[0] != "_"
        and not inspect.ismodule(value)
        and (name.isupper() or is_ours(value) or module.__name__.endswith("_pb2"))
    ]


def arguments(function):
    def default(value):
        is_plain = value is None or isinstance(value, int | float | str | tuple)
        return repr(value) if is_plain else "something"

    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": default(each.default)})
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]


def attributes(kind):
    """Those that a class declares, or that its methods set."""
    yield from vars(kind)
    yield from inspect.get_annotations(kind)
    with suppress(OSError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))):
            is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_set and getattr(node.value, "id", "") == "self":
                yield node.attr


def records_in(annotation):
    if dataclasses.is_dataclass(annotation):
        yield annotation
    for each in typing.get_args(annotation):
        yield from records_in(each)


def describe_class(kind, exported):
    bases = [each for each in kind.__mro__ if is_ours(each)]
    names = {name for base in bases for name in attributes(base)}
    names = {name for name in names if name[0] != "_" or name in PROTOCOLS} - {"model_config"}
    members = {name: describe(getattr(kind, name, None), exported) for name in sorted(names)}
    # A client's records hold others, which are used though they are not exported.
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("ssa_client"):
        for name, annotation in typing.get_type_hints(kind).items():
            for record in records_in(annotation):
                if name in members and record not in exported:
                    members[name] = {"members": describe_class(record, exported)["members"]}
    found = {"members": members}
    if issubclass(kind, BaseException):
        caught_as = (each for each in kind.__mro__ if each in exported or not is_ours(each))
        found["bases"] = {each.__name__: True for each in caught_as}
    elif not issubclass(kind, enum.Enum) and not is_made_by_us(kind, exported):
        found["arguments"] = arguments(kind)
    return found


def is_made_by_us(kind, exported):
    """Whether its constructor needs something that a program has no public name for."""
    scope = vars(sys.modules[kind.__module__])

    def is_private(annotation):
        name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
        thing = scope.get(name)
        return inspect.isclass(thing) and is_ours(thing) and thing not in exported

    needed = (p for p in inspect.signature(kind).parameters.values() if p.default is p.empty)
    return any(is_private(each.annotation) for each in needed)


def describe(thing, exported):
    if getattr(thing, "__module__", "").endswith("_pb2"):  # buf looks inside these
        return {}
    if inspect.isclass(thing) and is_ours(thing):
        return describe_class(thing, exported)
    if inspect.isroutine(thing) and is_ours(thing):
        return {"arguments": arguments(thing)}
    return {}


def main(wanted):
    things = {}
    for path, names in wanted.items():
        with suppress(ModuleNotFoundError):
            module = import_module(path)
            things[path] = {}
            for name in names or public_names(module):
                if name in getattr(module, "__all__", [name]):
                    with suppress(AttributeError, StopIteration):
                        things[path][name] = getattr(module, name)
    exported = [each for found in things.values() for each in found.values()]
    return {
        path: {name: describe(each, exported) for name, each in found.items()}
        for path, found in things.items()
    }


print(json.dumps(main(json.loads(sys.argv[1]))))
