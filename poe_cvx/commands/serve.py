from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.model_loading import load_model_with_media
from poe_cvx.commands.printing import print_note
from poe_cvx.commands.tagger.common import open_tagger

if TYPE_CHECKING:
    from poe_cvx.model import Model
    from poe_cvx.tagger import Tagger


@contextmanager
def require_web_extra(command_name: str) -> Iterator[None]:
    """Convert a failed import in the block into an error that says how to install the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = 'install the extra "web": run pip install ".[web]" in the poe-cvx directory'
        raise click.ClickException(f"{command_name} needs {error.name}; {remedy}") from error


@click.command("serve")
@click.option("--model", "model_path", type=options.FILE, metavar="MODEL", help="Recommend artists with this model.")
@click.option("--tagger", "tagger_path", type=options.FILE, metavar="TAGGER", help="Search this tagger's songs.")
@click.option(
    "--audio", type=options.DIRECTORY, metavar="DIR", help="The directory that TAGGER indexed, if it has moved."
)
@options.server_address
@options.display
@options.jobs
def command(
    model_path: Path | None,
    tagger_path: Path | None,
    audio: Path | None,
    port: int,
    host: str,
    noun: str | None,
    media: Path | None,
    no_media: bool,
    jobs: int | None,
) -> None:
    """Serve the search and recommendation page.

    Give --model, --tagger or both; with neither, the synthetic demo is served. Ctrl-C stops it.
    """
    if audio and not tagger_path:
        raise click.UsageError("--audio needs --tagger")
    if media and not model_path:
        raise click.UsageError("--media needs --model")
    with require_web_extra("serve"):
        from poe_cvx.server.http_server import HttpServer
        from poe_cvx.web.app import create_app

    with HttpServer(host, port) as server:  # before the slow work, so that a port in use fails immediately
        if model_path or tagger_path:
            model = load_model_with_media(model_path, media, no_media) if model_path else None
            tagger = open_tagger(tagger_path) if tagger_path else None
        else:
            model, tagger = _train_demo_models(jobs)
        if tagger and audio:
            tagger = tagger.with_audio(audio)
        app = create_app(model, tagger, hosts=server.allowed_hosts, noun=noun)
        if not server.is_loopback:
            print_note(
                f"Warning: there is no login, so anyone who can reach {host} can download the songs and pictures."
            )
        click.echo(f"Serving on {server.url} (Ctrl-C stops it)")
        with suppress(KeyboardInterrupt):
            server.run(app)


def _train_demo_models(jobs: int | None) -> tuple["Model", "Tagger"]:
    from poe_cvx.demo.songs import demo_tagger
    from poe_cvx.loading import load_data
    from poe_cvx.parallel import Workers
    from poe_cvx.study import learn

    print_note("This is the built-in demo: synthetic songs by invented artists. Use --model and --tagger for your own.")
    with progress.track_progress() as on_progress:
        return learn(load_data()), demo_tagger(Workers(jobs), on_progress)
