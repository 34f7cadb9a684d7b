"""What a model may be said to guarantee, in the words of every summary and report."""

from octkeras.contract import Metadata


def caveats(metadata: Metadata) -> list[str]:
    """Why the coverage is no guarantee, if it is none."""
    by_image, fitted = metadata.split_by == "image", metadata.fitted
    causes = {
        "the scans were split by image, so a patient may be on both sides": by_image,
        "overlap with the training data could not be checked": not metadata.overlap_checked,
        "it was estimated from folds of the patients who fitted the head": not fitted.guaranteed,
    }
    found = [cause for cause, holds in causes.items() if holds]
    return [f"The coverage is not guaranteed: {'; '.join(found)}."] if found else []


def certificate(metadata: Metadata) -> list[str]:
    if (risk := metadata.fitted.max_risk) is None or caveats(metadata):
        return []
    return [
        f"With 95% confidence, the error among trusted scans is certified at {risk:.1%} or less, "
        "counting one scan of each patient."
    ]
