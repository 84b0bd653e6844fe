"""Keeps everyone but the page itself away from the server."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 8 << 20  # Enough to name a million images.
# Any port, since an SSH tunnel may have another. A name that merely resolves here is refused.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """Passes on only requests whose path starts with the token, from this machine's own page."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        app = PlainTextResponse(*refusal) if refusal else self._app
        await app(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[str, int] | None:
        headers, token = Headers(scope=scope), scope["raw_path"][1:].partition(b"/")[0]
        host = headers.get("host", "")
        if not _THIS_MACHINE.fullmatch(host):
            return "This page is served only to its own machine.", 403
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other sites cannot use this page.", 403
        if not secrets.compare_digest(token, self._token):
            return "Open the whole address that `handful label` printed.", 403
        if "transfer-encoding" in headers:
            return "A request must state its length.", 411
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return "That request is too large.", 413
        return None
