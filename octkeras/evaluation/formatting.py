"""How numbers and names are written, in the summary, the tables and the figures alike."""

from collections.abc import Mapping

UNDEFINED = "n/a"

SIGNALS = {
    "entropy": "Entropy",
    "mutual_information": "Mutual information",
    "variation_ratio": "Variation ratio",
    "mc_std": "Spread",
    "confidence": "Confidence",
    "grad_cam": "Heatmap",
    "attention": "Attention",
}


def percent(share: float | None) -> str:
    """One decimal, but never rounded to a perfect 0% or 100%."""
    if share is None:
        return UNDEFINED
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def level(share: float | str) -> str:
    """A setting, exactly: 0.99 is 99% and 0.9995 is 99.95%."""
    return f"{100 * float(share):zg}%"


def points(difference: float | None) -> str:
    """A difference of shares, in percentage points."""
    return UNDEFINED if difference is None else f"{100 * difference:+z.1f}"


def number(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z,.{digits}f}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_interval(estimate: Mapping[str, float]) -> str:
    value, low, high = (percent(estimate[key]) for key in ("value", "low", "high"))
    return f"{value} (95% interval {low} to {high})"
