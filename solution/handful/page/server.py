"""Serves the page, and passes its requests to a `Workspace`."""

import asyncio
import json
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from handful.core.errors import HandfulError
from handful.sorting.labelling.project.labels import ConflictError
from handful.sorting.labelling.workspace import Workspace
from .guard import Guard

_LOOPBACK = "127.0.0.1"
_ACTIONS = (
    *("view", "describe", "nearest", "details", "finds", "class_named", "history", "explain"),
    *("mark", "reject", "confirm", "add_class", "set_key", "rename_class", "undo", "dismiss"),
    *("start_spot_check", "cancel_spot_check", "set_boxes", "export", "cancel_export"),
    *("tuning_seconds", "improve", "use_model", "cancel_improving"),
)
_TILE = 320
_SIDES = {"small": _TILE, "large": 1600, "full": None}
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_LONGEST_WAIT, _POLL = 2.0, 0.02


def listen(port: int) -> socket.socket:
    """On the loopback address alone. Port 0 is any free one."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise HandfulError(f"Cannot use port {port}: {cause}. Choose another --port.") from error
    # Or each reply's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(workspace: Workspace, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` is given the page's address."""
    token = secrets.token_hex(16)
    config = uvicorn.Config(
        _application(workspace, token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
    )
    announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/")
    _Server(config, workspace).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, workspace: Workspace) -> None:
        super().__init__(config)
        self._workspace = workspace

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._workspace.cancel_export()  # Or Ctrl-C would wait for its request.
        await super().shutdown(sockets)


def _application(workspace: Workspace, token: str) -> ASGIApp:
    async def state(request: Request) -> Response:
        """Waits a while for one that the page does not have, so a lost server shows at once."""
        end = time.monotonic() + _LONGEST_WAIT
        while workspace.version() == request.path_params["known"] and time.monotonic() < end:
            await asyncio.sleep(_POLL)
        return _json(await run_in_threadpool(workspace.state))

    def image(request: Request) -> Response:
        side = _SIDES.get(request.path_params["size"], _SIDES["small"])
        content = workspace.jpeg(request.path_params["id"], side)
        return Response(content, 200, {"cache-control": "private, max-age=600"}, "image/jpeg")

    def heat(request: Request) -> Response:
        content = workspace.heat(request.path_params["id"])
        return Response(content, 200, {"cache-control": "no-store"}, "image/png")

    def place(request: Request) -> Response:
        content = workspace.place(request.path_params["id"], _TILE)
        return Response(content, 200, {"cache-control": "no-store"}, "image/jpeg")

    def action(name: str) -> Route:
        call = TypeAdapter(getattr(workspace, name)).validate_json

        async def endpoint(request: Request) -> Response:
            return _json(await run_in_threadpool(call, await request.body()))

        return Route(f"/api/{name}", endpoint, methods=["POST"])

    routes = [
        Route("/api/state/{known:int}", state),
        Route("/images/heat/{id:int}", heat),
        Route("/images/place/{id:int}", place),
        Route("/images/{size}/{id:int}", image),
        *map(action, _ACTIONS),
        *_static_routes(),
    ]
    handlers = dict.fromkeys((HandfulError, ValidationError), _refusal)
    application = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)
    return Guard(application, token)


def _static_routes() -> Iterator[Route]:
    """From memory, so that the page's many scripts wait for no thread while the model loads."""
    folder = Path(__file__).with_name("static")
    for path in (own for own in folder.rglob("*") if own.suffix in _TYPES):
        # Python would ask Windows' registry for the type, which may call any of them plain text.
        response = Response(path.read_bytes(), 200, {"content-type": _TYPES[path.suffix]})
        name = path.relative_to(folder).as_posix().removesuffix("index.html")
        yield Route(f"/{name}", response, methods=["GET"])


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
    if isinstance(error, ConflictError):
        return _json({"error": str(error), "images": error.images}, 409)
    return _json({"error": str(error)}, 400)


def _json(value: object, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid text."""
    return Response(json.dumps(value), status, {"cache-control": "no-store"}, "application/json")
