"""The ASGI application: the page, its static assets and the API, behind the shared middleware."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from poe_cvx import __version__
from poe_cvx.common.errors import InputError
from poe_cvx.maps import page as maps_page
from poe_cvx.model import Model
from poe_cvx.server.http_server import LOOPBACK_HOSTS
from poe_cvx.server.middleware import install_middleware
from poe_cvx.tagger import Tagger
from poe_cvx.web.api import MAX_UPLOAD_BYTES, create_artist_routes, create_song_routes
from poe_cvx.web.artists import ArtistService
from poe_cvx.web.indexed_audio import IndexedAudioFiles
from poe_cvx.web.songs import SongService

SITE_ASSETS_DIRECTORY = Path(__file__).with_name("assets")
VIEW_PATHS = ("/", "/song", "/artists", "/artist", "/new")  # main.js has a view for each
MAX_BODY_BYTES = 256 * 2**10


def create_app(
    model: Model | None = None,
    tagger: Tagger | None = None,
    *,
    hosts: Sequence[str] = LOOPBACK_HOSTS,
    noun: str | None = None,
) -> FastAPI:
    """Create the ASGI application that serves a model, a tagger or both.

    Parameters
    ----------
    model : Model, optional
        The model behind the artist views and routes.
    tagger : Tagger, optional
        The tagger behind the song views and routes.
    hosts : sequence of str, optional
        The allowed values of the Host header; "*" allows any. The default is the loopback names.
    noun : str, optional
        The display noun for the model's items, such as "shoe" or "person/people".

    Returns
    -------
    fastapi.FastAPI

    Raises
    ------
    InputError
        If `model` and `tagger` are both None, `noun` is invalid, or the model's embedding has rank 0.

    Warns
    -----
    DataWarning
        If the model's media directory does not exist.
    """
    if not (model or tagger):
        raise InputError("model and tagger are both None; pass at least one")
    # FastAPI's documentation pages are disabled because they load third-party scripts.
    app = FastAPI(title="poe-cvx", version=__version__, openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    server_info: dict[str, Any] = {"songs": None, "artists": None}
    server_info["synthetic"] = any(component.synthetic for component in (model, tagger) if component)
    artists = ArtistService(replace(model, items=model.shareable_items), noun) if model else None
    if artists:
        server_info["artists"] = artists.get_summary() | {"max_upload_bytes": MAX_UPLOAD_BYTES}
        app.include_router(create_artist_routes(artists))
    if tagger:
        songs = SongService(tagger, artists.names if artists else {})
        server_info["songs"] = songs.get_summary()
        app.include_router(create_song_routes(songs, IndexedAudioFiles(tagger.index)))
    app.add_api_route("/api/about", lambda: JSONResponse(server_info), name="about")

    for path in VIEW_PATHS:
        app.add_api_route(path, lambda: FileResponse(SITE_ASSETS_DIRECTORY / "index.html"), include_in_schema=False)
    app.mount("/maps", StaticFiles(directory=maps_page.ASSETS_DIRECTORY))
    app.mount("/web", StaticFiles(directory=SITE_ASSETS_DIRECTORY))
    app.router.default = _handle_not_found

    app.add_middleware(_allow_large_uploads)
    install_middleware(app, hosts, MAX_BODY_BYTES)
    return app


def _allow_large_uploads(app: ASGIApp) -> ASGIApp:
    """Raise the body limit of PUT requests to MAX_UPLOAD_BYTES. The innermost limit middleware takes precedence."""
    upload_app = RequestBodyLimitMiddleware(app, MAX_UPLOAD_BYTES)

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        await (upload_app if scope.get("method") == "PUT" else app)(scope, receive, send)

    return dispatch_request


async def _handle_not_found(scope: Scope, receive: Receive, send: Send) -> None:
    """Respond 404: the HTML page for a browser, with asset URLs adjusted to the path's depth, and JSON otherwise."""
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    if path.startswith("/api/") or "text/html" not in Headers(scope=scope).get("accept", ""):
        raise HTTPException(404)
    relative_root = "../" * (path.count("/") - 1)
    html = re.sub(
        r'\b(href|src)="(?!data:)',
        rf'\1="{relative_root}',
        (SITE_ASSETS_DIRECTORY / "index.html").read_text(encoding="utf-8"),
    )
    await HTMLResponse(html, 404)(scope, receive, send)
