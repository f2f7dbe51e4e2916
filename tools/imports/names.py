"""The names that a crate declares, and the resolution of a path to the item that it names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

Segments = tuple[str, ...]


class Space(Enum):
    """Rust's namespaces: a module, a function and a macro may share a name."""

    TYPE = auto()
    VALUE = auto()
    MACRO = auto()


ANY = tuple(Space)


@dataclass(eq=False)
class File:
    """A source file, with the path of its module from the crate's root."""

    path: Path
    module: Segments


@dataclass(eq=False)
class Item:
    """A definition."""

    file: File
    # What a module contains.
    scope: Scope | None = None
    # The items of a type's inherent impls, or of a trait.
    members: dict[str, Item] = field(default_factory=dict)


# Whatever another crate defines.
FOREIGN = Item(File(Path(), ()))


@dataclass(frozen=True)
class Binding:
    """What a name stands for: an item, or the path that a `use` imports."""

    target: Item | Segments
    spaces: tuple[Space, ...]
    public: bool


@dataclass(eq=False)
class Scope:
    """A module, or a block, which also sees the names around it."""

    file: File
    parent: Scope | None
    is_block: bool = False
    names: dict[str, list[Binding]] = field(default_factory=dict)
    globs: list[Binding] = field(default_factory=list)
    # A macro that is invoked among the items may define any name.
    invokes_macros: bool = False

    def bind(self, name: str, binding: Binding) -> None:
        self.names.setdefault(name, []).append(binding)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def module(self) -> Scope:
        return next(scope for scope in self.outwards() if not scope.is_block)


# The lookups that are under way. Globs may import each other, so a lookup can meet itself.
Pending = frozenset[tuple[Scope, str, Space]]


def resolve(
    scope: Scope, path: Segments, spaces: tuple[Space, ...], pending: Pending = frozenset()
) -> list[Item]:
    """Returns what `path` names in `scope`: several items if `cfg`s or namespaces differ."""
    found: list[Item] = []
    for index, name in enumerate(path):
        wanted = spaces if index == len(path) - 1 else (Space.TYPE,)
        if index == 0:
            found = [item for space in wanted for item in _first(scope, name, space, pending)]
        else:
            found = [item for at in found for item in _next(at, name, wanted, scope, pending)]
    return list(dict.fromkeys(found))


def _first(scope: Scope, name: str, space: Space, pending: Pending) -> list[Item]:
    module = scope.module()
    if name == "crate":
        return [_as_item(list(scope.outwards())[-1])]
    if name == "self":
        return [_as_item(module)]
    if name == "super":
        return [_as_item(module.parent.module())] if module.parent else []
    for around in scope.outwards():
        if found := _lookup(around, name, space, scope, pending):
            return found
        # Only a macro is seen from the modules inside the one that defines it.
        if not around.is_block and space is not Space.MACRO:
            break
    return []


def _next(
    at: Item, name: str, spaces: tuple[Space, ...], viewer: Scope, pending: Pending
) -> list[Item]:
    if at.scope is None:
        return [at, at.members[name]] if name in at.members else [at]
    if name == "super":
        return _first(at.scope, name, Space.TYPE, pending)
    found = [item for space in spaces for item in _lookup(at.scope, name, space, viewer, pending)]
    if not found and at.scope.invokes_macros and name not in at.scope.names:
        return [Item(at.file)]
    return found


def _lookup(scope: Scope, name: str, space: Space, viewer: Scope, pending: Pending) -> list[Item]:
    if (scope, name, space) in pending:
        return []
    pending |= {(scope, name, space)}
    inside = scope in viewer.outwards()
    found: list[Item] = []
    for binding in scope.names.get(name, []):
        if space not in binding.spaces or not (binding.public or inside):
            continue
        if isinstance(binding.target, Item):
            found.append(binding.target)
        elif items := resolve(scope, binding.target, (space,), pending):
            found += items
        elif not resolve(scope, binding.target[:1], ANY, pending):
            found.append(FOREIGN)
    if found:
        return found
    for glob in scope.globs:
        if glob.public or inside:
            for module in _modules(scope, glob, pending):
                found += _lookup(module, name, space, scope, pending)
    return found


def _modules(scope: Scope, glob: Binding, pending: Pending) -> list[Scope]:
    assert not isinstance(glob.target, Item)
    return [
        item.scope for item in resolve(scope, glob.target, (Space.TYPE,), pending) if item.scope
    ]


def _as_item(module: Scope) -> Item:
    return Item(module.file, module)
