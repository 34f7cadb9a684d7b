"""What the server will take on, so that neither one request nor many can exhaust it."""

from dataclasses import dataclass

from octkeras.data.formats.frames import MAX_FRAMES

MB = 10**6


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on requests. The readers add their own for each file.

    Attributes:
        upload_bytes: Of one request to `/predict`. All requests together hold twice this.
        rows_bytes: Of the JSON sent to any other route, which takes far more memory once parsed.
        answer_bytes: Of one answer. A small compressed volume can unfold into many pictures.
        files, frames: In one request.
        queue: Requests that are arriving, waiting or being answered.
        stall_seconds: How long a body may pause before it loses its place in the queue.
    """

    upload_bytes: int = 512 * MB
    rows_bytes: int = 32 * MB
    answer_bytes: int = 256 * MB
    files: int = 1000
    frames: int = MAX_FRAMES
    queue: int = 64
    stall_seconds: float = 30
