"""The body of a request, within limits that hold while it is read."""

import gzip
import io
import zlib

import anyio
from starlette.requests import ClientDisconnect, Request

from monitor.serve.refusal import RefusalError

BODY_SECONDS = 60  # For a whole body, so that a client that stalls does not keep its memory.


async def read_body(request: Request, max_bytes: int) -> bytes:
    """The body, inflated if it came with gzip. `max_bytes` bounds it both before and after."""
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip"):
        raise RefusalError(415, "Content-Encoding must be gzip, or be left out")
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0, max_bytes)
    body = bytearray()
    try:
        with anyio.fail_after(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                _check_size(len(body), max_bytes)
    except TimeoutError:
        detail = f"the body did not arrive within {BODY_SECONDS} s: send less at a time"
        raise RefusalError(408, detail, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise RefusalError(400, "the connection closed before the body ended") from None
    if encoding == "gzip":
        return await anyio.to_thread.run_sync(_inflate, bytes(body), max_bytes)
    return bytes(body)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RefusalError(413, f"the body is over {max_bytes:,} bytes: send it in parts")


def _inflate(packed: bytes, max_bytes: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            body = file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error):
        raise RefusalError(
            400, "Content-Encoding says gzip, but the body is not whole gzip"
        ) from None
    _check_size(len(body), max_bytes)
    return body
