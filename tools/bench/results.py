"""Samples and ratios, as a Markdown table and as JSON."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Samples:
    values: list[float] = field(default_factory=list)
    unfinished: int = 0

    def add(self, value: float | None) -> None:
        if value is None:
            self.unfinished += 1
        else:
            self.values.append(value)

    @property
    def median(self) -> float | None:
        return statistics.median(self.values) if self.values else None

    @property
    def spread(self) -> float:
        """Half the range, as a share of the median."""
        return (max(self.values) - min(self.values)) / 2 / self.median if self.median else 0

    def __str__(self) -> str:
        if self.median is None:
            return "did not finish"
        spread = f" ±{self.spread:.0%}" if len(self.values) > 1 else ""
        return figure(self.median) + spread + (f" ({self.unfinished} unfinished)" if self.unfinished else "")


@dataclass
class Row:
    name: str
    samples: dict[str, Samples] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)

    def add(self, column: str, value: float | None) -> None:
        self.samples.setdefault(column, Samples()).add(value)

    def median(self, column: str) -> float | None:
        return self.samples.get(column, Samples()).median

    def show(self) -> None:
        """As a sign of progress."""
        cells = ", ".join(f"{column} {cell}" for column, cell in self.samples.items())
        print(f"  {self.name}: {cells}", file=sys.stderr)

    def compare(self, above: str, below: str) -> None:
        """Adds the ratio of two medians, if both columns have one."""
        if (numerator := self.median(above)) and (denominator := self.median(below)):
            self.ratios[f"{above} / {below}"] = numerator / denominator


def in_turn(name: str, runs: int, contenders: dict[str, Callable[[], float | None]]) -> Row:
    """Alternates between the contenders, so that a drift in the machine's speed affects them alike."""
    row = Row(name)
    for _ in range(runs):
        for column, measure in contenders.items():
            row.add(column, measure())
    row.show()
    return row


@dataclass
class Table:
    title: str
    rows: list[Row]

    def with_ratios(self, *pairs: tuple[str, str]) -> "Table":
        for row in self.rows:
            for pair in pairs:
                row.compare(*pair)
        return self

    def with_geometric_mean(self) -> "Table":
        labels = dict.fromkeys(label for row in self.rows for label in row.ratios)
        means = {
            label: statistics.geometric_mean(row.ratios[label] for row in self.rows if label in row.ratios)
            for label in labels
        }
        return Table(self.title, [*self.rows, Row("geometric mean", ratios=means)])

    def markdown(self) -> str:
        measured = list(dict.fromkeys(column for row in self.rows for column in row.samples))
        compared = list(dict.fromkeys(label for row in self.rows for label in row.ratios))
        lines = [["", *measured, *compared]] + [
            [
                row.name,
                *(str(row.samples.get(column, "")) for column in measured),
                *(f"{row.ratios[label]:.2f}" if label in row.ratios else "" for label in compared),
            ]
            for row in self.rows
        ]
        widths = [max(map(len, column)) for column in zip(*lines)]
        lines.insert(1, ["-" * width for width in widths])
        body = "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)
        return f"{self.title}\n\n{body}"

    def document(self) -> dict[str, object]:
        rows = [
            {
                "name": row.name,
                "columns": {
                    column: {"median": cell.median, "spread": cell.spread, **vars(cell)}
                    for column, cell in row.samples.items()
                },
                "ratios": row.ratios,
            }
            for row in self.rows
        ]
        return {"title": self.title, "rows": rows}
