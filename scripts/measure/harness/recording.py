"""What a case measured, raw. The book's build derives every claim and score from it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Recording:
    """Its fields are those of docs/recordings.md."""

    # Where the suite's traces go.
    folder: Path
    series: list[dict[str, Any]] = field(default_factory=list)
    values: list[dict[str, Any]] = field(default_factory=list)
    races: list[dict[str, Any]] = field(default_factory=list)
    timelines: list[dict[str, Any]] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)

    def figure(self, name: str, title: str, kind: str = "times") -> None:
        self.figures.append({"id": name, "title": title, "kind": kind})

    def samples(
        self, name: str, label: str, role: str, times_ns: list[int], moved: int | None = None
    ) -> None:
        self.series.append(
            {"name": name, "label": label, "role": role, "bytes": moved, "samples_ns": times_ns}
        )

    def value(self, name: str, label: str, value: float, unit: str, role: str = "host") -> None:
        fields = {"name": name, "label": label, "value": value, "unit": unit, "role": role}
        self.values.append(fields)

    def race(self, name: str, label: str, elements: int, wrong: list[int]) -> None:
        self.races.append({"name": name, "label": label, "elements": elements, "wrong": wrong})

    def timeline(self, name: str, label: str, lanes_and_spans: dict[str, Any]) -> None:
        self.timelines.append({"name": name, "label": label, **lanes_and_spans})

    def trace(self, name: str, gzipped: bytes) -> None:
        self.folder.mkdir(exist_ok=True)
        (self.folder / f"{name.replace('/', '-')}.json.gz").write_bytes(gzipped)
        self.outputs[name] = hashlib.sha256(gzipped).hexdigest()
