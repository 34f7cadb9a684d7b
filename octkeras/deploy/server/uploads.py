"""Read the files of a multipart request into memory, never onto disk."""

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from octkeras.data.scans import Upload

_HOW = "Send each scan as a multipart part named 'file', as curl -F file=@scan.jpeg does."


class _Parser(MultiPartParser):
    spool_max_size = 0  # for never; Starlette would move a file to disk after 1 MB
    ended = False

    def on_end(self) -> None:
        self.ended = True


async def read_uploads(request: Request, most: int) -> list[Upload]:
    """Every part in order. A part that is not a scan is refused, as ignoring it could lose one."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, f"The request is not multipart/form-data. {_HOW}")
    parser = _Parser(request.headers, request.stream(), max_files=most, max_fields=1)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"{error.message} {_HOW}") from None
    if not parser.ended:  # Starlette would drop the last file, and say nothing
        raise HTTPException(400, "The request ends before its last boundary. Send it again.")
    uploads = []
    for name, part in form.multi_items():
        if name != "file" or not isinstance(part, UploadFile):
            fault = "has no file name" if name == "file" else "is unknown"
            raise HTTPException(400, f"The part {name!r} {fault}. {_HOW}")
        uploads.append(Upload(part.filename or "", await part.read()))
        await part.close()
    if not uploads:
        raise HTTPException(400, f"The request holds no file. {_HOW}")
    return uploads
