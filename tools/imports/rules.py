"""The rules that a crate's imports must keep, and the report of each breach."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .names import FOREIGN, File, Item, Segments, Space, resolve
from .source import Crate, Mention


@dataclass(frozen=True)
class Edge:
    """A line of one file names an item of another."""

    source: File
    target: File
    line: int
    name: str


# Modules, and the edges from each to each other.
Graph = dict[Segments, dict[Segments, list[Edge]]]


def breaches(crate: Crate) -> Iterator[str]:
    yield from attach_impls(crate)
    files: Graph = {}
    subtrees: Graph = {}
    for edge in dict.fromkeys(edges(crate)):
        source, target = edge.source.module, edge.target.module
        files.setdefault(source, {}).setdefault(target, []).append(edge)
        depth = next((at + 1 for at, (a, b) in enumerate(zip(source, target)) if a != b), None)
        if depth:
            subtrees.setdefault(source[:depth], {}).setdefault(target[:depth], []).append(edge)
    for circle, steps in circles(files):
        yield describe("files", circle, steps)
    for circle, steps in circles(subtrees):
        # Without a child's edge, it is a circle of files, and was reported as one.
        ends = {end.module for step in steps for e in step for end in (e.source, e.target)}
        if ends != set(circle):
            yield describe("subtrees", circle, steps)


def attach_impls(crate: Crate) -> list[str]:
    """Gives each type its inherent items, and reports each impl that is far from its type."""
    reports = []
    for mention, names in crate.impls:
        here = mention.scope.file
        for item in resolve(mention.scope, mention.path, mention.spaces):
            if item is FOREIGN:
                continue
            item.members |= {name: Item(here) for name in names}
            home = directory_module(crate, item.file)
            if here.module[: len(home)] != home:
                reports.append(
                    f"impl outside the directory of its type:\n  {shown(here.path)}:{mention.line}:"
                    f" {mention.path[-1]} is defined in {shown(item.file.path)}"
                )
    return reports


def directory_module(crate: Crate, file: File) -> Segments:
    has_children = any(other.module[:-1] == file.module for other in crate.files)
    return file.module if has_children else file.module[:-1]


def edges(crate: Crate) -> Iterator[Edge]:
    for mention, target in targets(crate):
        if target not in (mention.scope.file, FOREIGN.file):
            yield Edge(mention.scope.file, target, mention.line, mention.path[-1])


def targets(crate: Crate) -> Iterator[tuple[Mention, File]]:
    for mention in crate.mentions:
        found = resolve(mention.scope, mention.path, mention.spaces)
        # `#[macro_use]` and `#[macro_export]` show a macro outside its module.
        exported = mention.path[:-1] == ("crate",) or mention.spaces == (Space.MACRO,)
        if not found and exported and mention.path[-1] in crate.macros:
            found = [crate.macros[mention.path[-1]]]
        for item in found:
            # To name a module is not yet to use anything in it.
            if item.scope is None or mention.uses_module:
                yield mention, item.file
    for name, traits in crate.traits.items():
        for trait in traits:
            for call in crate.methods:
                named = call.path[-1] in trait.members
                if named and trait in resolve(call.scope, (name,), (Space.TYPE,)):
                    yield call, trait.file


def circles(graph: Graph) -> Iterator[tuple[list[Segments], list[list[Edge]]]]:
    """Yields a shortest circle and cuts its step with the fewest edges, until none is left."""
    while found := [circle for start in sorted(graph) if (circle := way_back(graph, start))]:
        circle = min(found, key=len)
        pairs = list(zip(circle, circle[1:] + circle[:1]))
        yield circle, [graph[a][b] for a, b in pairs]
        a, b = min(pairs, key=lambda pair: len(graph[pair[0]][pair[1]]))
        del graph[a][b]


def way_back(graph: Graph, start: Segments) -> list[Segments]:
    ways, seen = deque([[start]]), {start}
    while ways:
        way = ways.popleft()
        for module in sorted(graph.get(way[-1], {})):
            if module == start:
                return way
            if module not in seen:
                seen.add(module)
                ways.append([*way, module])
    return []


def describe(kind: str, circle: list[Segments], steps: list[list[Edge]]) -> str:
    names = ["::".join(module) or "crate" for module in circle + circle[:1]]
    lines = [f"circle of {kind}: {' -> '.join(names)}"]
    for step in steps:
        pairs: dict[tuple[File, File], list[Edge]] = {}
        for edge in sorted(step, key=lambda edge: edge.line):
            pairs.setdefault((edge.source, edge.target), []).append(edge)
        for (source, target), group in pairs.items():
            used = ", ".join(dict.fromkeys(edge.name for edge in group))
            lines.append(f"  {shown(source.path)}:{group[0].line} -> {shown(target.path)} ({used})")
    return "\n".join(lines)


def shown(path: Path) -> str:
    return os.path.relpath(path)
