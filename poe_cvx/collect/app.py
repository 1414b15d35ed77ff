"""The survey's web application: the participant and researcher routes, authentication and rate limits."""

import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, StrictInt
from starlette.exceptions import HTTPException

from poe_cvx.collect.plan import Plan
from poe_cvx.collect.service import SurveyService
from poe_cvx.common.errors import InputError
from poe_cvx.maps import page as map_page
from poe_cvx.server.http_server import LOOPBACK_HOSTS
from poe_cvx.server.middleware import install_middleware

SURVEY_ASSETS_DIRECTORY = Path(__file__).with_name("assets")
MAX_SURVEY_BODY_BYTES = 4096
TOKEN_LENGTH_RANGE = range(16, 129)
RATE_LIMIT_WINDOW_SECONDS = 10
# Limits per window. Many participants may have one IP address, as in a school.
MAX_REQUESTS_PER_PARTICIPANT, MAX_JOINS_PER_ADDRESS, MAX_REQUESTS_PER_ADDRESS = 100, 250, 10_000
MAX_RESPONSE_MILLISECONDS = 24 * 3600 * 1000
MEDIA_HEADERS = {"Cache-Control": "private, max-age=86400, immutable"}  # a media URL names its content


class ParticipantRequest(BaseModel):
    """A JSON body that identifies a participant, by the ids in their link."""

    participant: str = ""
    study: str = Field("", max_length=100)


class AnswerRequest(BaseModel):
    """The JSON body of POST /api/answer."""

    question: int = Field(ge=0, lt=2**63)
    choice: list[StrictInt] | None  # option indices; None for "I don't know"
    milliseconds: int = Field(ge=0)


class _RateLimiter:
    """A fixed-window rate limiter. Client identifiers are held only in memory, and only for the current window."""

    def __init__(self, max_requests: int) -> None:
        self._max_requests, self._window_index = max_requests, 0.0
        self._request_counts: Counter[str] = Counter()

    def check_request(self, client_id: str) -> None:
        """Count a request, and raise HTTP 429 if it exceeds the limit."""
        if (window_index := time.monotonic() // RATE_LIMIT_WINDOW_SECONDS) != self._window_index:
            self._window_index, self._request_counts = window_index, Counter()
        self._request_counts[client_id] += 1
        if self._request_counts[client_id] > self._max_requests:
            headers = {"Retry-After": str(RATE_LIMIT_WINDOW_SECONDS)}
            raise HTTPException(429, "That is too fast. Wait a few seconds.", headers)


def create_app(
    data_directory: str | Path, plan: Plan | None = None, *, secret: str, hosts: Sequence[str] = LOOPBACK_HOSTS
) -> FastAPI:
    """Create the survey's ASGI application. Run it in a single process.

    Parameters
    ----------
    data_directory : str or Path
        The directory of the items or songs. Answers are stored in its answers.sqlite, which is created if missing.
    plan : Plan, optional
        The survey's configuration; by default, `Plan()`.
    secret : str
        The researcher's bearer token, of 16 to 128 characters. The researcher's page is /researcher#SECRET.
    hosts : sequence of str, optional
        The allowed values of the Host header, where "*" allows any; by default, the loopback names.

    Returns
    -------
    fastapi.FastAPI
        The application. Its `state.store` is the path of the store.

    Raises
    ------
    InputError
        If `secret` has an invalid length, the directory is in the cache or lacks what `plan` needs, or the store
        cannot be opened.

    Warns
    -----
    DataWarning
        If items are excluded because their image or sound is missing or unreadable.
    """
    if len(secret) not in TOKEN_LENGTH_RANGE:
        raise InputError("secret must have 16 to 128 characters; generate one with secrets.token_urlsafe()")
    service, address_limiter = SurveyService(data_directory, plan or Plan()), _RateLimiter(MAX_REQUESTS_PER_ADDRESS)

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        try:
            yield
        finally:
            await service.close()

    async def check_address_rate(request: Request) -> None:
        address_limiter.check_request(_get_client_address(request))

    app = FastAPI(openapi_url=None, lifespan=manage_lifespan, dependencies=[Depends(check_address_rate)])
    app.state.store = service.store_path
    app.include_router(_create_participant_router(service))
    app.include_router(_create_researcher_router(service, secret))
    app.add_api_route("/", lambda: FileResponse(SURVEY_ASSETS_DIRECTORY / "survey.html"))
    app.add_api_route("/researcher", lambda: FileResponse(SURVEY_ASSETS_DIRECTORY / "researcher.html"))
    app.mount("/maps", StaticFiles(directory=map_page.ASSETS_DIRECTORY))
    app.mount("/collect", StaticFiles(directory=SURVEY_ASSETS_DIRECTORY))
    install_middleware(app, hosts, MAX_SURVEY_BODY_BYTES)
    return app


def _create_participant_router(service: SurveyService) -> APIRouter:
    router, plan, stimuli = APIRouter(), service.plan, service.questionnaire.stimuli
    participant_limiter, join_limiter = _RateLimiter(MAX_REQUESTS_PER_PARTICIPANT), _RateLimiter(MAX_JOINS_PER_ADDRESS)

    def get_rate_limited_token(request: Request) -> str:
        participant_limiter.check_request(token := _get_bearer_token(request))
        return token

    @router.get("/api/survey")
    async def get_survey() -> Response:
        texts = {name: getattr(plan, name) for name in ("question", "prompt", "instructions", "consent")}
        return JSONResponse(texts | {"total": service.questionnaire.question_count})

    @router.post("/api/eligibility")
    async def check_eligibility(request: Request, body: ParticipantRequest) -> Response:
        get_rate_limited_token(request)
        await service.check_eligibility(body.participant, body.study)
        return JSONResponse({})

    @router.post("/api/join")
    async def join_survey(request: Request, body: ParticipantRequest) -> Response:
        join_limiter.check_request(_get_client_address(request))
        token = get_rate_limited_token(request)
        return JSONResponse(await service.register_participant(token, body.participant, body.study))

    @router.get("/api/state")
    async def get_state(request: Request) -> Response:
        return JSONResponse(await service.get_state(get_rate_limited_token(request)))

    @router.post("/api/answer")
    async def submit_answer(request: Request, answer: AnswerRequest) -> Response:
        token, milliseconds = get_rate_limited_token(request), min(answer.milliseconds, MAX_RESPONSE_MILLISECONDS)
        return JSONResponse(await service.record_answer(token, answer.question, answer.choice, milliseconds))

    @router.get("/image/{digest}")
    async def get_image(digest: str) -> Response:
        return Response(await stimuli.get_image(digest), headers=MEDIA_HEADERS, media_type="image/jpeg")

    @router.get("/sound/{digest}")
    async def get_sound(digest: str) -> Response:
        path, media_type = await stimuli.get_sound(digest)
        return FileResponse(path, headers=MEDIA_HEADERS, media_type=media_type)

    return router


def _create_researcher_router(service: SurveyService, secret: str) -> APIRouter:
    async def check_secret(request: Request) -> None:
        if not secrets.compare_digest(_get_bearer_token(request).encode(), secret.encode()):
            raise HTTPException(401, "That is not this survey's secret.")

    router = APIRouter(prefix="/api/researcher", dependencies=[Depends(check_secret)])

    @router.get("/progress")
    def get_progress() -> Response:
        return JSONResponse(service.get_progress())

    @router.post("/forget")
    async def delete_participant(body: ParticipantRequest) -> Response:
        return JSONResponse({"answers": await service.delete_participant(body.participant, body.study)})

    return router


def _get_bearer_token(request: Request) -> str:
    """Read the Authorization header, which cross-site requests cannot set and proxies do not log."""
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    if len(token) not in TOKEN_LENGTH_RANGE:
        raise HTTPException(401, "This needs a key.")
    return token


def _get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""
