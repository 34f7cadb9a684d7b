"""The shapes of requests and answers, for validation and for the OpenAPI schema."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict  # pydantic takes typing's own only from Python 3.12

from octkeras.contract import Metadata
from octkeras.data.volumes import VOLUME_COLUMNS
from octkeras.deploy.rows import columns

_Decision = Literal["trust", "refer", "reject", "error"]
_NOT_SCORES = {
    "path": str,
    "frame": int,
    "label": str | None,
    "prediction_set": str | None,
    "decision": _Decision,
    "reason": str,
}
_EXTRAS = {
    "heatmap": NotRequired[list[list[float]] | None],
    "picture": NotRequired[str | None],
    "overlay": NotRequired[str | None],
}
_NOT_TEXT = {"frames": int, "doubtful_share": float, "decision": _Decision}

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


def row_type(classes: Sequence[str]) -> Any:
    """A B-scan's row, whose `p_` columns depend on the model."""
    fields = {name: _NOT_SCORES.get(name, float | None) for name in columns(classes)}
    return _typed_dict("Row", fields | _EXTRAS)


def volume_type() -> Any:
    return _typed_dict("Volume", {name: _NOT_TEXT.get(name, str) for name in VOLUME_COLUMNS})


def unreadable_type(row: Any) -> Any:
    return create_model("Unreadable", __base__=Problem, rows=(list[row], []))


def _typed_dict(name: str, fields: dict[str, Any]) -> Any:
    """Not a BaseModel, because class names need not be identifiers."""
    return TypedDict(name, fields)  # type: ignore[operator]
