"""The options and parameter types that several commands use."""

import math
from collections.abc import Callable
from typing import Any

import click

from poe_cvx.commands.paths import CheckedPath
from poe_cvx.common.choices import DEFAULT_ENCODERS, LOSSES, SOLVERS, TUNING_METRICS
from poe_cvx.files.output_paths import OutputFormat

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class FiniteFloatRange(click.FloatRange):
    """A range of floats that also rejects nan and inf."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        result = super().convert(value, param, ctx)
        if not math.isfinite(result):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return result


class KernelListType(click.ParamType):
    name = "a,b"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, ...]:
        names = tuple(name.strip() for name in value.split(",") if name.strip())
        if not names:
            self.fail("name at least one kernel, such as tag or design.", param, ctx)
        return names


def make_output_type(output_format: OutputFormat, source_filename: str = "") -> CheckedPath:
    """Return the parameter type of a file that the command writes."""
    return CheckedPath(output_format, source_filename, dir_okay=False)


def make_encoder_option(medium: str) -> Decorator:
    help_text = (
        f"The pretrained encoder of {medium}s: a Hugging Face name, or a directory.  [default: "
        f"{DEFAULT_ENCODERS[medium]}]"
    )
    return click.option(f"--{medium}-model", metavar="NAME", help=help_text)


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that applies `options`, listed in the help in this order."""

    def apply_options(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return apply_options


def _make_departure_option(name: str, help_text: str) -> Decorator:
    """Return an option --NAME/--no-NAME for a departure from the paper, whose default depends on --paper."""
    return click.option(f"--{name}/--no-{name}", default=None, help=f"{help_text}  [default: on; off with --paper]")


POSITIVE_FLOAT = FiniteFloatRange(min=0, min_open=True)
POSITIVE_INT = click.IntRange(min=1)
DIRECTORY = CheckedPath(file_okay=False)
FILE = CheckedPath(dir_okay=False)
KERNELS_HELP = (
    "Comma-separated kernels: tag, bio, cf, mfcc, chroma, sm, design, identity, or the NAME of features/NAME.csv "
    "(also NAME:zscore, NAME:rbf, NAME:cosine, NAME:chi2) or of kernels/NAME.csv. Through pretrained encoders: "
    "image, sound, bio:encoded, tag:encoded, name:encoded. a+b joins two into one kernel."
)

data = click.option(
    "--data",
    type=CheckedPath(),
    metavar="DIR",
    help="The data directory, or one file of comparisons.  [default: the built-in synthetic demo]",
)
learn_from = click.option(
    "--learn-from",
    type=click.Choice(["listeners"]),
    help="Derive the comparisons from listeners.csv, which is then not a feature.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The random seed.  [default: 0]")
jobs = click.option("--jobs", type=POSITIVE_INT, help="Worker processes.  [default: all cores]")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Send the parallel work to this Dask cluster.")
kernels = click.option(
    "--kernels", type=KernelListType(), help=f"{KERNELS_HELP}  [default: all but audio and encoders]"
)
model = click.argument("model_path", metavar="MODEL", type=FILE)
new_data = click.option("--data", type=DIRECTORY, help="A data directory of new items to embed.")
dims = click.option("--dims", type=POSITIVE_INT, help="Keep only this many principal components.  [default: all]")
tune = click.option(
    "--tune",
    is_flag=True,
    help="Select whichever of beta, gamma, variance, prior and term counts are not given, "
    "by cross-validation inside the training data.",
)
metric = click.option(
    "--metric",
    type=click.Choice(TUNING_METRICS),
    help="What tuning maximises; implies --tune.  [default: accuracy]",
)
group_column = click.option(
    "--by",
    "group_column",
    default="group",
    metavar="COLUMN",
    help="The column of judges.csv, or of the comparisons, that contains the groups.  [default: group]",
)
display = combine_options(
    click.option("--noun", metavar="WORD", help="What to call the items, such as shoe, or person/people."),
    click.option(
        "--media",
        type=DIRECTORY,
        metavar="DIR",
        help="The data directory with the pictures or sounds, if it has moved.",
    ),
    click.option("--no-media", is_flag=True, help="Omit the items' pictures and sounds."),
)
server_address = combine_options(
    click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free port.  [default: 8000]"),
    click.option(
        "--host", default="127.0.0.1", help="The address to listen on.  [default: 127.0.0.1, this computer only]"
    ),
)

# Each option sets the field of poe_cvx.settings.Settings of the same name. None selects the default.
settings = combine_options(
    click.option("--paper", is_flag=True, help="Algorithm 1 and its inputs exactly as published."),
    click.option(
        "--solver",
        type=click.Choice(SOLVERS),
        default="gradient",
        help="The fast solver, CVXPY, or plain projected gradient.  [default: gradient]",
    ),
    click.option("--backend", default="SCS", metavar="NAME", help="The CVXPY solver of --solver sdp.  [default: SCS]"),
    click.option(
        "--beta", type=POSITIVE_FLOAT, help="The cost of a violated comparison.  [default: scaled to the data]"
    ),
    click.option(
        "--gamma", type=FiniteFloatRange(min=0), help="The weight of the regulariser.  [default: scaled to the data]"
    ),
    click.option("--delta", type=POSITIVE_FLOAT, help="The diameter bound.  [default: from the partial order]"),
    click.option(
        "--tol", type=POSITIVE_FLOAT, help="The relative gap to certify.  [default: 1e-4; looser in evaluate]"
    ),
    click.option("--max-seconds", type=POSITIVE_FLOAT, help="Stop a solve after this long, keeping the best solution."),
    click.option("--max-iter", type=POSITIVE_INT, help="Stop a solve after this many iterations."),
    click.option(
        "--constraints",
        type=click.Choice(["order", "votes"]),
        help="The paper's cleaned partial order, or every answer with repeats as weights.  "
        "[default: votes; order with --paper]",
    ),
    click.option(
        "--variance/--no-variance",
        default=None,
        help="With or without the variance term and the diameter bound.  [default: with, if there are features]",
    ),
    _make_departure_option("prior", "Add each source's cosine distance, with a learned weight."),
    _make_departure_option("impute", "Impute missing sources and short descriptions from similar items."),
    _make_departure_option("scale-kernels", "Scale the kernels to a common noise floor."),
    _make_departure_option("scale-features", "Standardise feature columns whose scales differ widely."),
    _make_departure_option("normalize-terms", "Keep negations and symbols in tags, and ignore unknown words."),
    _make_departure_option("truncate-kernels", "Truncate a catalogue's text and audio kernels to a low rank."),
    _make_departure_option(
        "implied", "With a prior, add comparisons against random negatives if the questions offered only near options."
    ),
    _make_departure_option("unfold", "Add the design kernel if near questions and weak features would fold the map."),
    click.option(
        "--implied-weight",
        type=POSITIVE_FLOAT,
        help="Always add the implied comparisons, with this weight relative to the answers'.  [default: automatic]",
    ),
    click.option(
        "--answer-prior/--no-answer-prior",
        default=None,
        help="With a prior, move an item towards what was picked for similar items.  [default: for clean answers]",
    ),
    _make_departure_option("score-contradicted", "Count contradicted test answers in the headline accuracy."),
    click.option(
        "--loss",
        type=click.Choice(LOSSES),
        help="The loss function of a comparison.  [default: hinge; logistic without features or --paper]",
    ),
    click.option("--rank", type=POSITIVE_INT, metavar="D", help="Refit the convex optimum in D dimensions."),
    click.option("--diagonal", is_flag=True, help="Learn a diagonal W."),
    click.option(
        "--term-counts",
        type=click.Choice(["raw", "log"]),
        help="Counts in tag and bio.  [default: log; raw with --paper]",
    ),
    click.option("--tagger", type=FILE, help="The tagger of kernel sm.  [default: trained from the annotations]"),
    click.option(
        "--pooling",
        type=click.Choice(["mean", "max"]),
        default="mean",
        help="How kernel sm pools an artist's songs.  [default: mean]",
    ),
    *map(make_encoder_option, DEFAULT_ENCODERS),
    seed,
)
