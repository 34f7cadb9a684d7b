"""The rows of the Markdown table."""

from dataclasses import dataclass

from benchmarks.measuring import Figure

HEADER = (
    "| Feature | Interface | Input | Time | Peak MB | Compared with | Ratio | Target |\n"
    "|---|---|---|--:|--:|---|--:|---|"
)


@dataclass(frozen=True)
class Row:
    """Our figure, whose name is its interface, beside a rival's.

    Attributes:
        speed: The target, as at least so many times as fast as the rival.
        cost: The target, as at most so many times the rival's time.
    """

    feature: str
    input: object
    ours: Figure
    rival: Figure
    speed: float | None = None
    cost: float | None = None

    def __str__(self) -> str:
        ours, rival = self.ours, self.rival
        cost = ours.seconds / rival.seconds
        as_speed = self.speed is not None or (self.cost is None and cost < 1)
        return _line(
            self.feature,
            ours.name,
            self.input,
            _duration(ours.seconds),
            f"{ours.peak_mb:,.0f}",
            f"{rival.name}: {_duration(rival.seconds)}, {rival.peak_mb:,.0f} MB",
            f"{1 / cost:,.2f}x as fast" if as_speed else f"{cost:,.2f}x the time",
            self._target(cost),
        )

    def _target(self, cost: float) -> str:
        if self.speed is not None:
            return f"{self.speed:g} or more: {'met' if 1 / cost >= self.speed else 'MISSED'}"
        if self.cost is not None:
            return f"{self.cost:g} or less: {'met' if cost <= self.cost else 'MISSED'}"
        return ""


def failure(feature: str, error: Exception) -> str:
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return _line(feature, *[""] * 6, f"FAILED. {cause}")


def _line(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", "/") for cell in cells) + " |"


def _duration(seconds: float) -> str:
    return f"{1000 * seconds:.2f} ms" if seconds < 0.1 else f"{seconds:,.2f} s"
