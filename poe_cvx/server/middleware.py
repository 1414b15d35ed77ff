"""Middleware and error handlers that apply to every request."""

import mimetypes
from collections.abc import Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from poe_cvx.common.errors import InputError

RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # a later server on this port may serve different files
}


def install_middleware(app: FastAPI, hosts: Sequence[str], max_body_bytes: int) -> None:
    """Add the Host allowlist `hosts`, the body limit `max_body_bytes`, RESPONSE_HEADERS and JSON errors to `app`."""
    # Windows reads MIME types from the registry, which may say text/plain; browsers then reject the file.
    for suffix, media_type in {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}.items():
        mimetypes.add_type(media_type, suffix)
    for error_type in (InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _make_error_response)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_body_bytes)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.add_middleware(_add_response_headers)


def _make_error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        parameter_name = [part for part in first_error["loc"] if isinstance(part, str)][-1]
        return JSONResponse({"error": f"{parameter_name}: {first_error['msg']}"}, 400)
    return JSONResponse({"error": str(error)}, 400)


def _add_response_headers(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle_request
