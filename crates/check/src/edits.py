"""Writes a race's fix with the program's own names. `edits.rs` asks the questions."""

import ast
from collections.abc import Iterator

from source import FUNCTIONS, Json, Sources, Statement, called

STREAMS = ("Stream", "ExternalStream")
DEFAULTS = ("current_stream", "default_stream", "get_current_stream")
# A line cannot go between a loop and its next item, or after a statement that leaves.
LOOPS = (ast.For, ast.AsyncFor, ast.While)
LEAVING = (ast.Return, ast.Raise, ast.If, ast.With)


def bindings(statement: Statement) -> list[tuple[ast.expr, ast.expr]]:
    """Each target of an assignment, with its value."""
    node = statement.node
    if isinstance(node, ast.AnnAssign) and node.value:
        return [(node.target, node.value)]
    if not isinstance(node, ast.Assign):
        return []
    target, value = node.targets[0], node.value
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return list(zip(target.elts, value.elts))
    if isinstance(target, ast.Tuple) and isinstance(value, (ast.GeneratorExp, ast.ListComp)):
        return [(each, value.elt) for each in target.elts]
    return [(target, value)]


def plain(target: ast.expr) -> str | None:
    name = ast.unparse(target)
    return name if name.removeprefix("self.").isidentifier() else None


class Side:
    def __init__(self, sources: Sources, given: Json, other: Json) -> None:
        self.sources, self.given, made = sources, given, given["stream"]
        # A helper that both sides call, or a caller of both, is no place for a wait between them.
        own = [frame for frame in given["frames"] if frame not in other["frames"]]
        self.frames = own or given["frames"][:1]
        self.made = made and sources.at(made["file"], made["line"])
        self.has_own_stream = not (made and made["is_library"]) and not given["is_collective"]

    def statements(self) -> Iterator[Statement]:
        """The user's that a line can go before, from the innermost outwards."""
        for file, line, function in self.frames:
            found = self.sources.at(file, line)
            is_inline = function.startswith("<") and function != "<module>"
            if found and not is_inline and not isinstance(found.node, LOOPS):
                yield from [found] if found.indentation() is not None else []

    def stream_variable(self) -> str | None:
        if not self.made:
            return None
        made = [target for target, value in bindings(self.made) if called(value) in STREAMS]
        return plain(made[self.given["stream"]["earlier"] % len(made)]) if made else None

    def default_variable(self, at: Statement) -> str | None:
        for node in (node for scope in at.around() for node in getattr(scope, "body", [])):
            other = Statement(at.file, node)
            if not any(isinstance(scope, ast.With) for scope in other.around()):
                for target, value in bindings(other):
                    name = plain(target)
                    if name and called(value) in DEFAULTS and at.sees(name, other):
                        return name
        return None

    def stream(self, at: Statement, package: str, *, is_torch: bool) -> str | None:
        """An expression for its stream that is valid there."""
        if self.given["stream"] is None:
            spelled = "cuda.default_stream()" if is_torch else "cuda.Stream.null"
            return self.default_variable(at) or f"{package}.{spelled}"
        name = self.stream_variable()
        return name if name and self.made and at.sees(name, self.made) else None


def sides(sources: Sources, asked: Json) -> tuple[Side, Side]:
    first, second = asked["first"], asked["second"]
    return Side(sources, first, second), Side(sources, second, first)


class Fix:
    def __init__(self, sources: Sources, asked: Json, at: Statement) -> None:
        self.sources, self.asked, self.at, self.is_torch = sources, asked, at, asked["is_torch"]
        self.first, self.second = sides(sources, asked)
        self.module = "torch" if self.is_torch else "cupy"

    def package(self, at: Statement) -> str:
        return at.file.imported(self.module) or self.module

    def stream_of(self, side: Side, at: Statement) -> str | None:
        return side.stream(at, self.package(at), is_torch=self.is_torch)

    def current(self, side: Side, at: Statement) -> str:
        getter = "current_stream" if self.is_torch else "get_current_stream"
        return self.stream_of(side, at) or f"{self.package(at)}.cuda.{getter}()"

    def await_collective(self) -> Iterator[list[Json]]:
        for made in self.first.statements() if self.first.given["is_collective"] else []:
            for name, value in ((plain(target), value) for target, value in bindings(made)):
                is_list = called(value) == "batch_isend_irecv"
                if name and self.at.sees(name, made) and not self.second.given["is_cpu"]:
                    yield [
                        self.at.insertion(
                            f"[each.wait() for each in {name}]" if is_list else f"{name}.wait()"
                        )
                    ]

    def record_stream(self) -> Iterator[list[Json]]:
        place = self.first.given["buffer"] if self.asked["is_reuse"] else None
        made = place and self.sources.at(place["file"], place["line"])
        if not made or len(bindings(made)) != 1 or not (name := plain(bindings(made)[0][0])):
            return
        for at in self.first.statements() if self.first.has_own_stream else []:
            if at.uses(name) and at.file is made.file:
                yield [at.insertion(f"{name}.record_stream({self.current(self.first, at)})")]
        stream, is_tensor = (
            self.stream_of(self.first, made),
            called(bindings(made)[0][1]) in ("to", "cuda"),
        )
        if stream and is_tensor and made.indentation() is not None:
            yield [made.insertion(f"{name}.record_stream({stream})", is_after=True)]

    def wait_for_stream(self) -> Iterator[list[Json]]:
        if not self.first.has_own_stream or not (first := self.stream_of(self.first, self.at)):
            return
        if self.second.given["is_cpu"]:
            yield [self.at.insertion(f"{first}.synchronize()")]
        elif self.second.has_own_stream or self.second.given["is_collective"]:
            wait = f"wait_stream({first})" if self.is_torch else f"wait_event({first}.record())"
            yield [self.at.insertion(f"{self.current(self.second, self.at)}.{wait}")]

    def wait_for_event(self) -> Iterator[list[Json]]:
        """It leaves the first stream's later work to overlap.

        A wait for one that has not been recorded does nothing.
        """
        near = (one for one in self.first.statements() if one.file is self.at.file)
        after = next((one for one in near if not isinstance(one.node, LEAVING)), None)
        is_second_known = self.second.has_own_stream or self.second.given["is_collective"]
        if not after or not self.first.has_own_stream or not is_second_known:
            return
        file, shared = after.file, set(self.at.around())
        scope = next(
            one
            for one in after.around()
            if one in shared and isinstance(one, (*FUNCTIONS, ast.Module))
        )
        # It must outlast a call of the function in which (2) meets the last call's (1).
        is_looped = any(
            isinstance(one, LOOPS) and one in shared and scope in Statement(file, one).around()
            for one in after.around()
        )
        if self.at.node.lineno <= after.node.lineno and not is_looped:
            scope = file.tree
        line = min(after.node.lineno, self.at.node.lineno)
        start = Statement(file, next(one for one in scope.body if (one.end_lineno or 0) >= line))
        name = next(
            one
            for one in ("done", "first_done", f"done_{after.node.lineno}")
            if one not in file.names or one[-1].isdigit()
        )
        wait = f"{self.current(self.second, self.at)}.wait_event({name})"
        if start.indentation() is not None:
            yield [
                start.insertion(f"{name} = {self.package(start)}.cuda.Event()"),
                after.insertion(
                    f"{name}.record({self.stream_of(self.first, after) or ''})", is_after=True
                ),
                self.at.insertion(f"{name}.synchronize()" if self.second.given["is_cpu"] else wait),
            ]

    def narrow_waits(self) -> Iterator[list[Json]]:
        waits = [self.wait_for_stream, self.wait_for_event]
        order = waits if self.asked["needs_whole_stream"] else waits[::-1]
        return (
            edits for way in [self.await_collective, self.record_stream, *order] for edits in way()
        )

    def wait_for_device(self) -> list[Json]:
        blocks = (one for one in self.at.around() if isinstance(one, ast.With))
        if any(called(item.context_expr) == "graph" for one in blocks for item in one.items):
            return []  # It would end the capture with an error.
        wait = "synchronize()" if self.is_torch else "Device().synchronize()"
        return [self.at.insertion(f"{self.package(self.at)}.cuda.{wait}")]


def answer(sources: Sources, asked: Json) -> Json:
    first, second = sides(sources, asked)
    fixes = [Fix(sources, asked, at) for at in second.statements() if asked["can_edit"]]
    narrow = (edits for fix in fixes for edits in fix.narrow_waits())
    edits = next(narrow, fixes[0].wait_for_device()) if fixes else []
    for edit in edits:
        module, text = fixes[0].module, edit["text"]
        if f"{module}.cuda." in text and not sources.files[edit["file"]].imported(module):
            edit["text"] = f"{text[: -len(text.lstrip())]}import {module}\n{text}"
    edits.sort(key=lambda edit: (edit["file"], edit["line"]))
    return {"edits": edits, "streams": [first.stream_variable(), second.stream_variable()]}
