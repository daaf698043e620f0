"""Prints a release's settings with their defaults, and its spec's keys, as JSON."""

import json
import pkgutil
from importlib import import_module

from pydantic import BaseModel

import ssa_daemon


def find(name):
    for each in pkgutil.walk_packages(ssa_daemon.__path__, "ssa_daemon."):
        if not each.name.endswith("__main__"):
            found = getattr(import_module(each.name), name, None)
            if isinstance(found, type) and issubclass(found, BaseModel):
                return found
    raise LookupError(name)


def keys(node, definitions, place=()):
    """With * for a name that the user chooses."""
    node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    for each in node.get("anyOf", ()):
        yield from keys(each, definitions, place)
    inner = dict(node.get("properties", {}))
    if named := node.get("additionalProperties"):
        inner["*"] = {} if named is True else named
    for name, each in inner.items():
        yield ".".join((*place, name))
        yield from keys(each, definitions, (*place, name))


schema = find("Spec").model_json_schema()
settings = find("Settings")().model_dump(mode="json")
print(json.dumps({"settings": settings, "spec_keys": list(keys(schema, schema["$defs"]))}))
