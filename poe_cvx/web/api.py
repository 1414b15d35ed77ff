"""The JSON API: request models and routes. docs/web.md documents the responses.

Each route has an explicit `name`, which determines its OpenAPI operation id.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from poe_cvx.tagger.search import UnknownQueryError
from poe_cvx.web.artists import ArtistService
from poe_cvx.web.indexed_audio import IndexedAudioFiles
from poe_cvx.web.songs import SongService

MAX_TEXT_CHARACTERS = 1_000
MAX_QUERY_WORDS = 30
MAX_EXAMPLES = 30
MAX_RESULTS = 100
MAX_UPLOAD_BYTES = 100 * 2**20

QueryText = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
ResultCount = Annotated[int, Field(ge=1, le=MAX_RESULTS)]


async def _read_body(request: Request) -> bytes:
    return await request.body()


UploadBody = Annotated[bytes, Depends(_read_body)]


class FastJSONResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content)  # much faster than json.dumps on the multinomials


class PaginationQuery(BaseModel):
    page: int = Field(1, ge=1, le=10**7)
    k: ResultCount = 10

    @property
    def offset_and_limit(self) -> tuple[int, int]:
        return (self.page - 1) * self.k, self.k


class TextFilterQuery(PaginationQuery):
    text: QueryText = ""


class SongSearchQuery(TextFilterQuery):
    word: list[QueryText] = Field([], max_length=MAX_QUERY_WORDS)
    like: QueryText = ""
    more: list[QueryText] = Field([], max_length=MAX_EXAMPLES)
    less: list[QueryText] = Field([], max_length=MAX_EXAMPLES)
    ranking: Literal["every-word", "kl"] = "every-word"


class ArtistSongsQuery(PaginationQuery):
    artist: QueryText


class NewArtist(BaseModel):
    tags: list[QueryText] = []
    text: str = ""
    k: ResultCount = 10


def _create_audio_router(audio_files: IndexedAudioFiles, path: str) -> APIRouter:
    """Return a router that serves `audio_files` at `path`, and closes them on shutdown."""

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        with closing(audio_files):  # uvicorn re-raises the signal that stopped it, which skips exit handlers
            yield

    router = APIRouter(lifespan=lifespan)

    @router.get(path, name="audio")
    def get_audio(id: QueryText) -> FileResponse:
        audio_path, media_type = audio_files.get_file(id)
        return FileResponse(audio_path, media_type=media_type)

    return router


def create_song_routes(songs: SongService, audio_files: IndexedAudioFiles) -> APIRouter:
    router = _create_audio_router(audio_files, "/audio")

    @router.get("/api/search", name="search")
    def search_songs(query: Annotated[SongSearchQuery, Query()]) -> FastJSONResponse:
        offset, limit = query.offset_and_limit
        options = {"metadata": query.text, "ranking": query.ranking, "offset": offset, "limit": limit}
        try:
            return _make_page_response(
                query, songs.search_songs(query.word, query.like, query.more, query.less, **options)
            )
        except UnknownQueryError as error:
            return FastJSONResponse(
                {"error": str(error), "understood": songs.serialise_conditions(error.conditions)}, 400
            )

    @router.get("/api/words", name="words")
    def complete_words(prefix: QueryText = "") -> FastJSONResponse:
        return FastJSONResponse(songs.complete_words(prefix))

    @router.get("/api/song", name="song")
    def get_song(id: QueryText) -> FastJSONResponse:
        return FastJSONResponse(songs.describe_song(id))

    @router.get("/api/songs", name="by_artist")
    def list_artist_songs(query: Annotated[ArtistSongsQuery, Query()]) -> FastJSONResponse:
        return _make_page_response(query, songs.list_artist_songs(query.artist, *query.offset_and_limit))

    return router


def create_artist_routes(artists: ArtistService) -> APIRouter:
    router = _create_audio_router(artists.media.audio_files, "/sound")

    @router.get("/picture", name="picture")
    def get_image(id: QueryText) -> Response:
        return Response(artists.media.get_jpeg(id), media_type="image/jpeg")

    @router.get("/api/artists", name="search")
    def search_artists(query: Annotated[TextFilterQuery, Query()]) -> FastJSONResponse:
        return _make_page_response(query, artists.search_artists(query.text, *query.offset_and_limit))

    @router.get("/api/artist", name="artist")
    def get_artist(id: QueryText, k: ResultCount = 10) -> FastJSONResponse:
        return FastJSONResponse(artists.describe_artist(id, k))

    @router.post("/api/place", name="place")
    def embed_text(new_artist: NewArtist) -> FastJSONResponse:
        return FastJSONResponse(artists.embed_text(new_artist.tags, new_artist.text, new_artist.k))

    # PUT rather than POST: a cross-origin PUT always requires a CORS preflight.
    @router.put("/api/place/{kind}", name="place_file")
    def embed_upload(
        kind: Literal["picture", "sound"], file: UploadBody, k: Annotated[ResultCount, Query()] = 10
    ) -> FastJSONResponse:
        return FastJSONResponse(artists.embed_upload(kind, file, k))

    @router.get("/api/layout", name="layout")
    def get_layout(name: QueryText) -> FastJSONResponse:
        return FastJSONResponse(artists.get_layout(name))

    @router.get("/api/map", name="item_map")
    def get_map() -> FastJSONResponse:
        return FastJSONResponse(artists.map_payload)

    return router


def _make_page_response(query: PaginationQuery, result: dict[str, Any]) -> FastJSONResponse:
    return FastJSONResponse({**result, "page": query.page, "pages": -(-result["total"] // query.k)})
