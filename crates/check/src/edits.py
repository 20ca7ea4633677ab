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
    def __init__(self, sources: Sources, given: Json) -> None:
        self.sources, self.given, made = sources, given, given["stream"]
        self.made = made and sources.at(made["file"], made["line"])
        self.has_own_stream = not (made and made["is_library"]) and not given["is_collective"]

    def statements(self) -> Iterator[Statement]:
        """The user's, from the innermost outwards, that a line can go before."""
        for file, line, function in self.given["frames"]:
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


class Fix:
    def __init__(self, sources: Sources, asked: Json, at: Statement) -> None:
        self.sources, self.asked, self.at, self.is_torch = sources, asked, at, asked["is_torch"]
        self.first, self.second = Side(sources, asked["first"]), Side(sources, asked["second"])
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
            for name in (plain(target) for target, _ in bindings(made)):
                for at in self.second.statements():
                    if name and at.sees(name, made) and not self.second.given["is_cpu"]:
                        yield [at.insertion(f"{name}.wait()")]

    def record_stream(self) -> Iterator[list[Json]]:
        place = self.first.given["buffer"] if self.asked["is_reuse"] else None
        made = place and self.sources.at(place["file"], place["line"])
        if not made or len(bindings(made)) != 1 or not (name := plain(bindings(made)[0][0])):
            return
        for at in self.first.statements() if self.first.has_own_stream else []:
            if at.uses(name) and at.file is made.file:
                yield [at.insertion(f"{name}.record_stream({self.current(self.first, at)})")]
        stream, is_tensor = self.stream_of(self.first, made), called(bindings(made)[0][1]) in ("to", "cuda")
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
        """It leaves the first stream's later work to overlap. A wait for one that has not been recorded does nothing."""
        after = next((one for one in self.first.statements() if not isinstance(one.node, LEAVING)), None)
        is_second_known = self.second.has_own_stream or self.second.given["is_collective"]
        if not after or after.file is not self.at.file or not self.first.has_own_stream or not is_second_known:
            return
        file, shared = after.file, set(self.at.around())
        scope = next(one for one in after.around() if one in shared and isinstance(one, (*FUNCTIONS, ast.Module)))
        # It must outlast a call of the function in which (2) meets the last call's (1).
        is_looped = any(isinstance(one, LOOPS) and one in shared and scope in Statement(file, one).around() for one in after.around())
        if self.at.node.lineno <= after.node.lineno and not is_looped:
            scope = file.tree
        line = min(after.node.lineno, self.at.node.lineno)
        start = Statement(file, next(one for one in scope.body if (one.end_lineno or 0) >= line))
        name = next(one for one in ("done", "first_done", f"done_{after.node.lineno}") if one not in file.names or one[-1].isdigit())
        wait = f"{self.current(self.second, self.at)}.wait_event({name})"
        if start.indentation() is not None:
            yield [
                start.insertion(f"{name} = {self.package(start)}.cuda.Event()"),
                after.insertion(f"{name}.record({self.stream_of(self.first, after) or ''})", is_after=True),
                self.at.insertion(f"{name}.synchronize()" if self.second.given["is_cpu"] else wait),
            ]

    def wait_for_device(self) -> Iterator[list[Json]]:
        wait = "synchronize()" if self.is_torch else "Device().synchronize()"
        yield [self.at.insertion(f"{self.package(self.at)}.cuda.{wait}")]

    def edits(self) -> list[Json]:
        waits = [self.wait_for_stream, self.wait_for_event][:: 1 if self.asked["needs_whole_stream"] else -1]
        ways = [self.await_collective, self.record_stream, *waits, self.wait_for_device]
        edits = next(found for way in ways for found in way())
        for edit in list(edits):
            file = self.sources.files[edit["file"]]
            if f"{self.module}.cuda." in edit["text"] and not file.imported(self.module):
                indentation = edit["text"][: -len(edit["text"].lstrip())]
                edit["text"] = f"{indentation}import {self.module}\n{edit['text']}"
        return sorted(edits, key=lambda edit: (edit["file"], edit["line"]))


def answer(sources: Sources, asked: Json) -> Json:
    first, second = Side(sources, asked["first"]), Side(sources, asked["second"])
    at = next(second.statements(), None) if asked["can_edit"] else None
    edits = Fix(sources, asked, at).edits() if at else []
    return {"edits": edits, "streams": [first.stream_variable(), second.stream_variable()]}
