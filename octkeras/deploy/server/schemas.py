"""The shapes of requests and answers, for validation and for the OpenAPI schema."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict  # pydantic takes typing's own only from Python 3.12

from octkeras.contract import Metadata
from octkeras.data.volumes import VOLUME_COLUMNS
from octkeras.deploy.eyes import EYE_COLUMNS
from octkeras.deploy.rows import IDENTITY, columns

_Decision = Literal["trust", "refer", "reject", "error"]
_NOT_SCORES: dict[str, Any] = {
    "path": str,
    "frame": int,
    "label": str | None,
    "prediction_set": str | None,
    "decision": _Decision,
    "reason": str,
    **dict.fromkeys((*IDENTITY, "note"), NotRequired[str | None]),
    "familiar": NotRequired[bool | None],
    **dict.fromkeys(("slice", "reason_code"), NotRequired[int | None]),
}
_EXTRAS = {
    "case": NotRequired[str],
    "heatmap": NotRequired[list[list[float]] | None],
    "picture": NotRequired[str | None],
    "overlay": NotRequired[str | None],
}
_NOT_TEXT = {"frames": int, "doubtful_share": float, "decision": _Decision}
_OF_EYES = _NOT_TEXT | {
    "first_frame": int,
    "first_slice": int,
    "suspicion": float,
    "familiar": bool,
}

FILES_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file"],
                "properties": {
                    "file": {"type": "array", "items": {"type": "string", "format": "binary"}}
                },
            }
        }
    },
}


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str


class Health(BaseModel):
    """The server is answering."""

    status: Literal["ok"] = "ok"


class About(BaseModel):
    """The model that is served."""

    metadata: Metadata
    columns: list[str] = Field(description="The keys of a row, in the order of the CSV.")
    max_upload_bytes: int
    notice: str
    eye_columns: list[str]
    urgency: list[str] = Field(description="The classes, the most urgent first.")
    healthy: str | None
    fingerprint: str = Field(description="Also in each answer's Octkeras-Model header.")


def row_type(classes: Sequence[str]) -> Any:
    """A B-scan's row, whose `p_` columns depend on the model."""
    fields = {name: _NOT_SCORES.get(name, float | None) for name in columns(classes)}
    return _typed_dict("Row", fields | _EXTRAS)


def volume_type() -> Any:
    return _typed_dict("Volume", {name: _NOT_TEXT.get(name, str) for name in VOLUME_COLUMNS})


def eye_type() -> Any:
    fields = {name: _OF_EYES.get(name, str | None) for name in EYE_COLUMNS}
    return _typed_dict("Eye", fields | {"case": NotRequired[str]})


def unreadable_type(row: Any) -> Any:
    return create_model("Unreadable", __base__=Problem, rows=(list[row], []))


def _typed_dict(name: str, fields: dict[str, Any]) -> Any:
    """Not a BaseModel, because class names need not be identifiers."""
    return TypedDict(name, fields)  # type: ignore[operator]
