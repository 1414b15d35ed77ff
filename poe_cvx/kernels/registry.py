"""Resolve a kernel name to its builder. Builders are imported on demand, since some are slow to import."""

from importlib import import_module
from typing import Any

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import find_close_matches
from poe_cvx.data.sources import Sources
from poe_cvx.kernels.builder import KernelBuilder, KernelOptions

# The keys are stored in model files, so they never change.
BUILTIN_BUILDERS = {
    "tag": "poe_cvx.kernels.text:TagKernel",
    "bio": "poe_cvx.kernels.text:BioKernel",
    "cf": "poe_cvx.kernels.text:ListenerKernel",
    "mfcc": "poe_cvx.kernels.acoustic:MfccKernel",
    "chroma": "poe_cvx.kernels.acoustic:ChromaKernel",
    "sm": "poe_cvx.tagger.kernel:SemanticKernel",
    "design": "poe_cvx.kernels.precomputed:IdentityKernel",  # for the ids; kernels/design.py has its matrix
    "identity": "poe_cvx.kernels.precomputed:IdentityKernel",
}
FEATURE_BUILDERS = {
    "linear": "poe_cvx.kernels.features:LinearKernel",
    "zscore": "poe_cvx.kernels.features:ZscoreKernel",
    "cosine": "poe_cvx.kernels.features:CosineKernel",
    "rbf": "poe_cvx.kernels.features:RbfKernel",
    "chi2": "poe_cvx.kernels.features:Chi2Kernel",
}
ENCODER_BUILDERS = dict.fromkeys(
    ("bio:encoded", "tag:encoded", "name:encoded", "image", "sound"), "poe_cvx.kernels.encoded:EncodedKernel"
)
BUILDERS = {
    **BUILTIN_BUILDERS,
    **ENCODER_BUILDERS,
    **FEATURE_BUILDERS,
    "given": "poe_cvx.kernels.precomputed:PrecomputedKernel",
}
KINDS_BY_OPTION = {  # the kernel kinds that use each field of KernelOptions
    "term_counts": ("tag", "bio"),
    "tagger": ("sm",),
    "pooling": ("sm",),
    "text_model": ("bio:encoded", "tag:encoded", "name:encoded"),
    "image_model": ("image",),
    "sound_model": ("sound",),
}


def make_builder(kind: str, name: str, options: KernelOptions) -> KernelBuilder[Any]:
    module, _, class_name = BUILDERS[kind].partition(":")
    return getattr(import_module(module), class_name)(name, options)


def resolve_kernel_kind(name: str, sources: Sources) -> str:
    """Return the key in BUILDERS of the kernel called `name`."""
    stem, _, variant = name.partition(":")
    kinds = {}  # by a description of each possible origin
    # A user's image.csv or sound.csv takes precedence over the encoder of that name.
    if name in ENCODER_BUILDERS and name not in map(
        str.lower, [*sources.list_names("features"), *sources.list_names("kernels")]
    ):
        return name
    if name in BUILTIN_BUILDERS:
        kinds["the built-in kernel"] = name
    if stem.lower() in map(str.lower, sources.list_names("features")):
        if variant and variant not in FEATURE_BUILDERS:
            raise InputError(f"there is no kernel {name}; after the colon write one of {', '.join(FEATURE_BUILDERS)}")
        kinds[f"features/{stem}.csv"] = variant or "linear"
    if name.lower() in map(str.lower, sources.list_names("kernels")):
        kinds[f"kernels/{name}.csv"] = "given"
    if name in kinds.values() and len(kinds) > 1 and not _has_builtin_source(name, sources):
        kinds.pop("the built-in kernel", None)  # for example, features/mfcc.csv in a directory without songs
    if len(kinds) > 1:
        raise InputError(f"kernel {name} could be {' or '.join(kinds)}; rename the file")
    if not kinds:
        available = [
            *BUILTIN_BUILDERS,
            *ENCODER_BUILDERS,
            *sources.list_names("features"),
            *sources.list_names("kernels"),
        ]
        hint = "".join(f" (did you mean {match}?)" for match in find_close_matches(name, available))
        raise InputError(
            f"there is no kernel {name}{hint}; choose from {', '.join(available)}, or add features/{stem}.csv"
        )
    return next(iter(kinds.values()))


def split_join(name: str, sources: Sources) -> tuple[str, ...]:
    """Return the kernels that `name` joins with +, or `name` itself if it is the name of a file."""
    files = [stem.lower() for kind in ("features", "kernels") for stem in sources.list_names(kind)]
    parts = (name,) if name.rsplit(":", 1)[0].lower() in files else tuple(map(str.strip, name.split("+")))
    if len(set(parts)) < len(parts) or not all(parts):
        raise InputError(f"kernel {name} should join different kernels, as tag+bio does")
    return parts


def list_default_kernels(sources: Sources, fallback: str = "design") -> tuple[str, ...]:
    """Return every kernel that has a source, except the audio and encoded ones; `fallback` if there is none."""
    names = [name for name in ("tag", "bio", "cf") if _has_builtin_source(name, sources)]
    return tuple(dict.fromkeys([*names, *sources.list_names("features"), *sources.list_names("kernels")])) or (
        fallback,
    )


def _has_builtin_source(name: str, sources: Sources) -> bool:
    source = make_builder(name, name, KernelOptions()).source
    return not source or sources.has_source(source)
