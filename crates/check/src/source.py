"""Finds statements and names in a program's source. It runs on Python 3.9 and later."""

from __future__ import annotations

import ast
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class File:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.lines = name, text, text.split("\n")
        try:
            self.tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            self.tree = ast.parse("")
        nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)}
        # The walk goes inwards, so the innermost statement is the one that stays.
        self.by_line = {
            line: node
            for node in nodes
            if isinstance(node, ast.stmt)
            for line in range(node.lineno, (node.end_lineno or 0) + 1)
        }

    def imported(self, module: str) -> str | None:
        """The name that the file gives a package."""
        imports = (node for node in self.tree.body if isinstance(node, ast.Import))
        for alias in (alias for node in imports for alias in node.names):
            if alias.name == module or (not alias.asname and alias.name.startswith(module + ".")):
                return alias.asname or module
        return None


class Statement:
    def __init__(self, file: File, node: ast.stmt) -> None:
        self.file, self.node = file, node

    def around(self) -> Iterator[ast.AST]:
        """What it lies in, from the innermost to the module."""
        node: ast.AST = self.node
        while node in self.file.parents:
            node = self.file.parents[node]
            yield node

    def scope(self, *kinds: type) -> ast.AST:
        return next(node for node in self.around() if isinstance(node, (*kinds, ast.Module)))

    def indentation(self) -> str | None:
        """`None` if no line can go before it."""
        line = self.file.lines[self.node.lineno - 1].encode()
        before, rest = line[: self.node.col_offset], line[self.node.col_offset :]
        return None if before.strip() or rest.startswith(b"elif") else before.decode()

    def insertion(self, text: str, *, is_after: bool = False) -> Json:
        decorators = getattr(self.node, "decorator_list", [])
        first = min(node.lineno for node in [self.node, *decorators])
        line = (self.node.end_lineno or 0) + 1 if is_after else first
        return {"file": self.file.name, "line": line, "text": f"{self.indentation()}{text}"}

    def uses(self, name: str) -> bool:
        parts = (
            node for node in ast.walk(self.node) if isinstance(node, (ast.Name, ast.Attribute))
        )
        return any(isinstance(one.ctx, ast.Load) and ast.unparse(one) == name for one in parts)

    def sees(self, name: str, made: Statement) -> bool:
        """Whether a name that the other statement binds means the same here."""
        if made.file is not self.file:
            imports = (node for node in self.file.tree.body if isinstance(node, ast.ImportFrom))
            modules = {
                node.module or ""
                for node in imports
                for one in node.names
                if one.name == name and not one.asname
            }
            return any(
                made.file.name.endswith(module.rsplit(".")[-1] + ".py") for module in modules
            )
        if name.startswith("self."):
            return made.scope(ast.ClassDef) is self.scope(ast.ClassDef)
        own, its = self.scope(*FUNCTIONS), made.scope(*FUNCTIONS)
        return made.node.lineno < self.node.lineno if own is its else its in self.around()


class Sources:
    def __init__(self, texts: dict[str, str]) -> None:
        self.texts, self.files = texts, dict[str, File]()

    def at(self, name: str, line: int | None) -> Statement | None:
        if name not in self.files:
            self.files[name] = File(name, self.texts.get(name, ""))
        node = self.files[name].by_line.get(line or 0)
        return Statement(self.files[name], node) if node else None


def called(node: ast.AST) -> str:
    """The last part of the name of the function that it calls."""
    return ast.unparse(node.func).rsplit(".", 1)[-1] if isinstance(node, ast.Call) else ""


def main(answer: Callable[[Sources, Json], object]) -> None:
    asked = json.loads(sys.stdin.buffer.read())
    sources = Sources(asked["sources"])
    json.dump([answer(sources, question) for question in asked["questions"]], sys.stdout)
