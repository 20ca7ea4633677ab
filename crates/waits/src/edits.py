"""Writes a statement again with no wait. `edits.rs` asks the questions."""

from __future__ import annotations

import ast

from source import Json, Sources, called

WAITS = ("synchronize", "block_until_ready")
COPIES = ("to", "cuda", "copy_")
MAKERS = ("tensor", "as_tensor")
NO_WAIT = ast.keyword("non_blocking", ast.Constant(True))


class WithoutWaits(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name, device = called(node), [one for one in node.keywords if one.arg == "device"]
        if name in MAKERS and device:
            node.keywords.remove(device[0])
            return ast.Call(ast.Attribute(node, "to", ast.Load()), [device[0].value], [NO_WAIT])
        if name == "cpu" and isinstance(node.func, ast.Attribute):
            node.func.attr, node.args, name = "to", [ast.Constant("cpu")], "to"
        if name in COPIES:
            node.keywords = [*(one for one in node.keywords if one.arg != NO_WAIT.arg), NO_WAIT]
        return node


def answer(sources: Sources, asked: Json) -> Json | None:
    at = sources.at(asked["file"], asked["line"])
    if not at or at.indentation() is None or hasattr(at.node, "body"):
        return None
    was = ast.unparse(at.node)
    if isinstance(at.node, ast.Expr) and called(at.node.value) in WAITS:
        text = "pass"
    else:
        text = ast.unparse(WithoutWaits().visit(ast.parse(was)))
    lines = (at.node.end_lineno or 0) - at.node.lineno + 1
    return at.insertion(text) | {"replaces": lines} if text != was else None
