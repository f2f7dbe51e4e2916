"""Reads a crate's files: what each declares, and each path that it mentions. Tests are skipped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from .names import ANY, Binding, File, Item, Scope, Segments, Space

PARSER = Parser(Language(tree_sitter_rust.language()))
TYPE, VALUE, MACRO = (Space.TYPE,), (Space.VALUE,), (Space.MACRO,)
DEFINITIONS: dict[str, tuple[Space, ...]] = {
    "const_item": VALUE,
    "enum_item": TYPE,
    "function_item": VALUE,
    "function_signature_item": VALUE,
    "macro_definition": MACRO,
    "static_item": VALUE,
    "struct_item": TYPE + VALUE,
    "trait_item": TYPE,
    "type_item": TYPE,
    "union_item": TYPE,
}
PATHS = {"scoped_identifier", "scoped_type_identifier"}
TOKENS = {"token_tree", "token_repetition"}
COMMENTS = {"line_comment", "block_comment"}
# These say nothing about what depends on what.
IGNORED = COMMENTS | {"visibility_modifier", "lifetime", "label", "inner_attribute_item"}
# The variables that these bind end with them.
BINDERS = {
    "block",
    "closure_expression",
    "for_expression",
    "function_item",
    "if_expression",
    "match_arm",
    "while_expression",
}


class Unreadable(Exception):
    """A file is missing or does not parse, so nothing can be said of its imports."""


@dataclass(frozen=True)
class Mention:
    """A path in a private `use`, in code, or among the tokens of a macro or an attribute."""

    scope: Scope
    path: Segments
    spaces: tuple[Space, ...]
    line: int
    # Serde's `with = "module"` calls into a module without naming its items.
    uses_module: bool = False


@dataclass
class Crate:
    files: list[File] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    # Each inherent impl: its type, and the names of its items.
    impls: list[tuple[Mention, list[str]]] = field(default_factory=list)
    traits: dict[str, list[Item]] = field(default_factory=dict)
    # Each `.name`, which may be a method of a trait that a glob or a `pub use` brought in.
    methods: list[Mention] = field(default_factory=list)
    macros: dict[str, Item] = field(default_factory=dict)


@dataclass(frozen=True)
class Place:
    """Where the reader is."""

    scope: Scope
    module: Segments
    # Where the files of child modules are, and what a `#[path]` starts from.
    directory: Path
    path_base: Path
    variables: set[str] = field(default_factory=set)
    self_type: Segments = ()


def read_crate(root: Path) -> Crate:
    reader = Reader()
    reader.file(root, None, (), root.parent)
    return reader.crate


def text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def name_of(node: Node) -> str:
    return text(node.child_by_field_name("name")).removeprefix("r#")


def is_public(node: Node) -> bool:
    return any(child.type == "visibility_modifier" for child in node.children)


def is_for_tests(attribute: Node) -> bool:
    words = "".join(text(attribute).split())
    return bool(re.match(r"#!?\[(test\]|cfg\(test\)|cfg\(all\(([^()]*,)?test[,)])", words))


def children(node: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Yields each child that is not for tests, with its attributes."""
    attributes: list[Node] = []
    for child in node.named_children:
        if child.type == "inner_attribute_item" and is_for_tests(child):
            return
        if child.type == "attribute_item":
            attributes.append(child)
        elif child.type not in IGNORED:
            # A match arm and a field's initializer hold their attributes.
            held = child.children[:1] if child.type in ("match_arm", "field_initializer") else []
            if not any(map(is_for_tests, attributes + held)):
                yield child, attributes
            attributes = []


def segments(node: Node | None) -> Segments:
    """Returns the names of a path without generic arguments, or none if it is no plain path."""
    if node is None:
        return ()
    if node.type in PATHS:
        head = segments(node.child_by_field_name("path"))
        # A path that starts with `::` or `<T>::` starts with no name of this crate.
        return (*(head or ("",)), name_of(node))
    if node.type in ("generic_type", "generic_type_with_turbofish"):
        return segments(node.child_by_field_name("type"))
    if node.type in ("identifier", "type_identifier", "crate", "self", "super", "metavariable"):
        return (text(node).removeprefix("r#").replace("$crate", "crate"),)
    return ()


def use_tree(node: Node, prefix: Segments) -> Iterator[tuple[Segments, str, Node]]:
    """Yields each path of a `use` with the name that it binds, which is `*` for a glob."""
    head = segments(node.child_by_field_name("path"))
    if node.type == "use_list":
        for child, _ in children(node):
            yield from use_tree(child, prefix)
    elif node.type == "scoped_use_list":
        yield from use_tree(node.named_children[-1], prefix + head)
    elif node.type == "use_wildcard":
        yield prefix + segments(next(iter(node.named_children), None)), "*", node
    else:
        path = prefix + (head if node.type == "use_as_clause" else segments(node))
        yield path, text(node.child_by_field_name("alias")), node


class Reader:
    def __init__(self) -> None:
        self.crate = Crate()

    def file(self, path: Path, parent: Scope | None, module: Segments, directory: Path) -> Scope:
        try:
            root = PARSER.parse(path.read_bytes()).root_node
        except OSError as error:
            raise Unreadable(f"{path}: {error.strerror}") from error
        if root.has_error:
            while broken := [child for child in root.children if child.has_error]:
                root = broken[0]
            raise Unreadable(f"{path}:{root.start_point[0] + 1}: this does not parse as Rust")
        scope = Scope(File(path, module), parent)
        self.crate.files.append(scope.file)
        self.items(root, Place(scope, module, directory, path.parent))
        return scope

    def items(self, body: Node, at: Place) -> None:
        """Reads the contents of a module or a block."""
        for node, attributes in children(body):
            if node.type == "mod_item":
                self.module(node, attributes, at)
            elif node.type == "foreign_mod_item":
                self.items(node.named_children[-1], at)
            elif node.type == "use_declaration":
                self.use(node, at)
            else:
                self.define(node, at.scope)
                for part in (*attributes, node):
                    self.code(part, at)

    def module(self, node: Node, attributes: list[Node], at: Place) -> None:
        name = name_of(node)
        module, directory = (*at.module, name), at.directory / name
        given = re.search(r'#\[path\s*=\s*"(.*?)"', "".join(map(text, attributes)))
        if body := node.child_by_field_name("body"):
            scope = Scope(at.scope.file, at.scope)
            self.items(body, Place(scope, module, directory, directory))
        elif given:
            path = (at.path_base / given[1]).resolve()
            scope = self.file(path, at.scope, module, path.parent)
        else:
            path = directory / "mod.rs"
            path = path if path.exists() else at.directory / f"{name}.rs"
            scope = self.file(path, at.scope, module, directory)
        at.scope.bind(name, Binding(Item(scope.file, scope), TYPE, is_public(node)))

    def use(self, node: Node, at: Place) -> None:
        for path, alias, leaf in use_tree(node.named_children[-1], ()):
            spaces = ANY
            if path[-1] == "self" and len(path) > 1:
                path, spaces = path[:-1], TYPE
            binding = Binding(path, spaces, is_public(node))
            if alias == "*":
                at.scope.globs.append(binding)
            else:
                at.scope.bind(alias or path[-1], binding)
            if not binding.public:
                self.mention(path, TYPE if alias == "*" else spaces, leaf, at)

    def define(self, node: Node, scope: Scope) -> None:
        if node.type == "expression_statement":
            node = node.children[0]
        scope.invokes_macros |= node.type == "macro_invocation"
        if spaces := DEFINITIONS.get(node.type):
            item = Item(scope.file)
            scope.bind(name_of(node), Binding(item, spaces, is_public(node) or spaces == MACRO))
            if spaces == MACRO:
                self.crate.macros[name_of(node)] = item
            if node.type == "trait_item":
                item.members = dict.fromkeys(self.members(node), item)
                self.crate.traits.setdefault(name_of(node), []).append(item)

    def members(self, node: Node) -> list[str]:
        body = node.child_by_field_name("body")
        return [name_of(child) for child, _ in children(body)] if body else []

    def mention(self, path: Segments, spaces: tuple[Space, ...], node: Node, at: Place) -> None:
        if path[:1] == ("Self",):
            path = at.self_type + path[1:] if at.self_type else ()
        if path and not (len(path) == 1 and spaces != MACRO and path[0] in at.variables):
            self.crate.mentions.append(Mention(at.scope, path, spaces, node.start_point[0] + 1))

    def code(self, node: Node, at: Place, in_pattern: bool = False) -> None:
        kind = node.type
        if kind in BINDERS:
            at = replace(at, variables=set(at.variables))
        if kind == "block":
            self.items(node, replace(at, scope=Scope(at.scope.file, at.scope, is_block=True)))
        elif kind in TOKENS:
            self.tokens(node, at)
        elif kind == "attribute":
            self.attribute(node, at)
        elif kind == "macro_invocation":
            self.mention(segments(node.child_by_field_name("macro")), MACRO, node, at)
            self.tokens(node.named_children[-1], at)
        elif kind in PATHS:
            self.mention(segments(node), VALUE + TYPE, node, at)
            self.arguments(node, at)
        elif kind == "type_identifier":
            self.mention(segments(node), TYPE, node, at)
        elif kind in ("identifier", "shorthand_field_identifier"):
            if in_pattern and not text(node)[0].isupper():
                at.variables.add(text(node))
            else:
                self.mention(segments(node), VALUE, node, at)
        elif kind == "field_identifier":
            self.crate.methods.append(Mention(at.scope, (text(node),), (), node.start_point[0] + 1))
        else:
            self.parts(node, self.impl(node, at) if kind == "impl_item" else at, in_pattern)

    def parts(self, node: Node, at: Place, in_pattern: bool) -> None:
        name, pattern, value, guard = map(
            node.child_by_field_name, ("name", "pattern", "value", "condition")
        )
        parts = list(children(node))
        if node.type in ("let_declaration", "let_condition", "for_expression"):
            # In `let open = open()`, the call comes before the variable.
            parts.sort(key=lambda part: part[0] != value)
        for child, attributes in parts:
            for attribute in attributes:
                self.code(attribute, at)
            if child == name and node.type == "field_pattern":
                at.variables.update([] if pattern else [text(child)])
            elif child != name or node.type == "struct_expression":
                binds = in_pattern or child == pattern or node.type == "closure_parameters"
                self.code(child, at, binds and child != guard)

    def impl(self, node: Node, at: Place) -> Place:
        path = segments(node.child_by_field_name("type"))
        if path and not node.child_by_field_name("trait"):
            mention = Mention(at.scope, path, TYPE, node.start_point[0] + 1)
            self.crate.impls.append((mention, self.members(node)))
        return replace(at, self_type=path)

    def arguments(self, path: Node, at: Place) -> None:
        """Reads the types inside a path, as in `Vec::<T>::new` and `<T as Trait>::f`."""
        for child in path.named_children:
            if child.type in ("type_arguments", "bracketed_type"):
                self.code(child, at)
            else:
                self.arguments(child, at)

    def attribute(self, node: Node, at: Place) -> None:
        for child in node.named_children[1:]:
            self.code(child, at)
        if text(node).startswith("serde"):
            for path in re.findall(r'(?:with|default|_if|from|into)\s*=\s*"([\w:]+)"', text(node)):
                line = node.start_point[0] + 1
                mention = Mention(at.scope, tuple(path.split("::")), ANY, line, uses_module=True)
                self.crate.mentions.append(mention)

    def tokens(self, tree: Node, at: Place, prefix: Segments = ()) -> None:
        """Reads what has no grammar: each run of `name::name` is taken for a path."""
        tokens = [token for token in tree.children if token.type not in COMMENTS]
        words = ["" if token.type in TOKENS else text(token) for token in tokens] + ["", ""]
        index = 0
        while index < len(tokens):
            start, token = index, tokens[index]
            path = prefix + segments(token)
            if token.type in TOKENS:
                self.tokens(token, at)
            elif token.type == "string_literal":
                for captured in re.findall(r"\{(\w+)[:}]", words[index].replace("{{", "")):
                    self.mention((captured,), VALUE, token, at)
            elif path != prefix and words[start - 1] == ".":
                self.crate.methods.append(Mention(at.scope, path, (), token.start_point[0] + 1))
            elif path != prefix and words[start - 1] not in ("::", "'"):
                while words[index + 1] == "::" and words[index + 2].isidentifier():
                    index += 2
                    path += (words[index],)
                after = words[index + 1]
                if after == "::" and tokens[index + 2].type in TOKENS:
                    index += 2
                    self.tokens(tokens[index], at, path)
                # A lone name before `:` or `=` is a field or a named argument.
                elif len(path) > 1 or after not in (":", "="):
                    self.mention(path, MACRO if after == "!" else VALUE + TYPE, token, at)
            index += 1
