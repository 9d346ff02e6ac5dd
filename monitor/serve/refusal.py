"""A request that is not carried out, as the answer that its client gets."""

from collections.abc import Mapping

from starlette.responses import JSONResponse


class RefusalError(Exception):
    """`detail` is for people. The `facts` stand beside it in the answer, for programs."""

    def __init__(
        self, status: int, detail: str, headers: Mapping[str, str] | None = None, **facts: object
    ) -> None:
        super().__init__(detail)
        self.response = JSONResponse({"detail": detail, **facts}, status, headers)
