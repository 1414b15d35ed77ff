import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from poe_cvx.commands import options, progress
from poe_cvx.commands.printing import print_json, print_note, sanitize_text
from poe_cvx.commands.serve import require_web_extra
from poe_cvx.common.choices import ANNOTATION_QUESTION_KINDS, COMPARISON_QUESTION_KINDS
from poe_cvx.common.errors import InputError

FRACTION = options.FiniteFloatRange(0, 1)


def _read_text_option(_: click.Context, __: click.Parameter, path: Path | None) -> str:
    from poe_cvx.files.raw_tables import open_raw_table

    if path is None:
        return ""
    with suppress(InputError):
        if text := open_raw_table(path).text.decode().strip():
            return text
    raise click.BadParameter(f"{path} is missing, empty or no plain text; save it as text in UTF-8.")


@click.command("collect")
@click.option(
    "--data", type=options.DIRECTORY, metavar="DIR", help="The items.  [default: a copy of the synthetic demo]"
)
@click.option(
    "--question",
    type=click.Choice(COMPARISON_QUESTION_KINDS + ANNOTATION_QUESTION_KINDS),
    default="triplet",
    help="Which of two is more like this one; the odd one out; one of ten; the words that fit a song; or the Listen "
    "Game.  [default: triplet]",
)
@click.option(
    "--questions", type=options.POSITIVE_INT, help="For each participant.  [default: 50; pick 25, words 10, game 8]"
)
@click.option(
    "--show",
    metavar="a,b",
    default="",
    callback=lambda _, __, text: tuple(text.replace(",", " ").split()),
    help="Any of name, text, image and sound.  [default: image and sound, or else name and a column text]",
)
@click.option("--prompt", default="", metavar="TEXT", help="The wording of the question.")
@click.option("--instructions", type=options.FILE, callback=_read_text_option, help="A text file to show first.")
@click.option(
    "--consent", type=options.FILE, callback=_read_text_option, help="A text file that participants must agree to."
)
@click.option("--code", default="", metavar="TEXT", help="The completion code.  [default: one for each participant]")
@click.option("--return-url", default="", metavar="URL", help="Where participants go when they have finished.")
@click.option(
    "--held-out", type=FRACTION, default=0.2, help="The fraction of random questions for testing.  [default: 0.2]"
)
@click.option("--repeats", type=FRACTION, default=0.05, help="The fraction of questions asked again.  [default: 0.05]")
@click.option(
    "--round-seconds", type=options.POSITIVE_FLOAT, default=20, help="The duration of a game round.  [default: 20]"
)
@options.kernels
@options.server_address
@click.option("--public-url", metavar="URL", help="The address under which a reverse proxy offers the survey.")
@click.option("--forget", metavar="ID", help="Erase this participant and all their answers, and serve nothing.")
@options.as_json
def command(
    data: Path | None,
    questions: int | None,
    port: int,
    host: str,
    public_url: str | None,
    forget: str | None,
    as_json: bool,
    **plan_values: Any,
) -> None:
    """Serve a survey that asks the most useful question next.

    DIR contains pictures, sounds or items.csv; for words and the game, songs and vocabulary.csv. The answers go into
    DIR/answers.sqlite, which the other commands read. Ctrl-C stops the survey, and starting it again resumes it.
    """
    with require_web_extra("collect"):
        from poe_cvx.collect import demo, participants
        from poe_cvx.collect.app import create_app
        from poe_cvx.collect.plan import Plan, parse_hostname
        from poe_cvx.server.http_server import HttpServer

    if forget is not None:
        erased_count = participants.forget(data or demo.DEMO_COPY_DIRECTORY, forget)
        if as_json:
            print_json({"participant": forget, "answers": erased_count})
        else:
            click.echo(f"Erased {sanitize_text(forget)} and their {erased_count:,} answer{'s' * (erased_count != 1)}.")
        return
    plan, secret = Plan(questions=questions or 0, **plan_values), secrets.token_urlsafe(18)
    public_hosts = [parse_hostname(public_url)] if public_url else []
    with HttpServer(host, port) as server:  # before the slow work, so that a port in use fails immediately
        if data is None:
            with progress.track_progress() as on_progress:
                data = demo.copy_demo(include_songs=plan.question in ANNOTATION_QUESTION_KINDS, progress=on_progress)
            print_note(f"This is a copy of the synthetic demo, in {data.resolve()}. Use --data DIR for your own items.")
            displayed_fields = plan.show or ("name", "text") * (plan.question in COMPARISON_QUESTION_KINDS)
            plan = replace(plan, show=displayed_fields, instructions=plan.instructions or demo.DEMO_INSTRUCTIONS)
        app = create_app(data, plan, secret=secret, hosts=[*server.allowed_hosts, *public_hosts])
        if not server.is_loopback and not public_url:
            print_note(
                "Warning: without HTTPS, others on the network can read the answers and the secret; see --public-url."
            )
        url = f"{public_url.rstrip('/')}/" if public_url else server.url
        researcher_url = f"{url}researcher#{secret}"
        if as_json:
            print_json({"url": url, "researcher_url": researcher_url, "secret": secret, "store": str(app.state.store)})
        else:
            click.echo(f"Participants open  {url}")
            for alternative_url in () if public_url else server.alternative_urls:
                click.echo(f"               or  {alternative_url}")
            click.echo(f"You open           {researcher_url}  (keep it secret)")
            click.echo(f"Answers go into    {app.state.store}")
            click.echo(f"Serving on {server.url} (Ctrl-C stops it)")
        with suppress(KeyboardInterrupt):
            server.run(app)
