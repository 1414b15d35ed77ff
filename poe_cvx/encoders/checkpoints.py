"""A pretrained model's files, on the Hugging Face hub or in a directory. Only settings and safetensors are read."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from poe_cvx.common.errors import InputError
from poe_cvx.files.cache import get_cache_directory

WEIGHT_FILE_PATTERNS = ("model.safetensors", "model-*.safetensors")
# The only files that are downloaded: no code and no pickles.
ALLOWED_FILE_PATTERNS = (
    *WEIGHT_FILE_PATTERNS,
    "model.safetensors.index.json",
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer*.json",
    "*_tokens*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)
_HUB_NAME_PATTERN = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_COMMIT_PATTERN, _DIGEST_PATTERN = re.compile("[0-9a-f]{40}"), re.compile("[0-9a-f]{64}")


def is_installed() -> bool:
    """Return whether the `encoders` extra is installed, without importing it."""
    return all(map(find_spec, ("torch", "transformers")))


def check_installed() -> None:
    if not is_installed():
        raise InputError(
            'pretrained encoders need the `encoders` extra; from the checkout, run: pip install ".[encoders]"'
        )


@dataclass(frozen=True)
class Checkpoint:
    """A hub model's name and commit, or a local directory's base name and the digest of its files."""

    name: str
    revision: str

    def __post_init__(self) -> None:
        is_local = _DIGEST_PATTERN.fullmatch(self.revision) and Path(self.name).name == self.name
        if not (is_local or (_COMMIT_PATTERN.fullmatch(self.revision) and _HUB_NAME_PATTERN.fullmatch(self.name))):
            raise ValueError(f"invalid encoder name {self.name!r} or revision {self.revision!r}")

    @classmethod
    def from_name(cls, name: str | Path, *, download: bool = True) -> "Checkpoint":
        """Identify the model in the directory `name`, or else on the hub. A downloaded model needs no request."""
        check_installed()
        if (directory := Path(name).expanduser()).is_dir():
            _check_weights(directory, str(name))
            checkpoint = cls(directory.resolve().name, _compute_directory_digest(directory))
            with suppress(OSError):
                checkpoint._location_file.parent.mkdir(parents=True, exist_ok=True)
                checkpoint._location_file.write_bytes(bytes(directory.resolve()))
            return checkpoint
        if not _HUB_NAME_PATTERN.fullmatch(str(name)):
            raise InputError(f"the encoder {name} is not a directory; pass one, or a hub model as OWNER/NAME")
        return cls(str(name), _get_hub_snapshot(str(name), None, download).name)

    def resolve_directory(self) -> Path:
        """Return the directory with exactly this revision, downloading a hub model if necessary."""
        check_installed()
        if _COMMIT_PATTERN.fullmatch(self.revision):
            return _get_hub_snapshot(self.name, self.revision, download=True)
        candidates = [Path(self.name)]
        with suppress(OSError):
            candidates.insert(0, Path(self._location_file.read_text(errors="surrogateescape")))
        if not (candidates := list(filter(Path.is_dir, candidates))):
            raise InputError(f"the encoder directory {self.name} was not found; put it in the working directory")
        for candidate in candidates:
            if _compute_directory_digest(candidate) == self.revision:
                return candidate
        raise InputError(f"the encoder in {candidates[0]} has changed since it was used; restore it, or retrain")

    @property
    def _location_file(self) -> Path:
        """The cache file with the directory's last known path. A saved model has no path, since it may be shared."""
        return get_cache_directory() / "encoder-folders" / self.revision


def _get_hub_snapshot(name: str, revision: str | None, download: bool) -> Path:
    from huggingface_hub import errors, snapshot_download

    def fetch_snapshot(local_files_only: bool) -> Path:
        directory = Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(ALLOWED_FILE_PATTERNS), local_files_only=local_files_only
            )
        )
        _check_weights(directory, name)
        return directory

    with suppress(OSError, ValueError):
        return fetch_snapshot(local_files_only=True)
    if not download:
        raise InputError(f"the encoder {name} has not been downloaded")
    try:
        return fetch_snapshot(local_files_only=False)
    except InputError:
        raise
    except errors.RevisionNotFoundError as error:
        raise InputError(f"the encoder {name} has changed: the hub has no revision {revision}; retrain") from error
    except errors.GatedRepoError as error:
        raise InputError(f"the encoder {name} is gated; accept its terms on the hub, and set HF_TOKEN") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        remedy = "check the name, or set HF_TOKEN if it is private"
        raise InputError(f"the encoder {name} is neither a directory nor accessible on the hub; {remedy}") from error
    except Exception as error:  # the hub client propagates the exceptions of its HTTP library
        remedy = "correct that, or pass a directory that contains the model"
        raise InputError(f"cannot download the encoder {name} ({_describe_root_cause(error)}); {remedy}") from error


def summarize_error(error: BaseException) -> str:
    """Return the first sentence or line of another library's error message."""
    return re.split(r"\.\s|\n", str(error).strip())[0].removesuffix(".")


def _describe_root_cause(error: BaseException) -> str:
    """The hub client wraps every failure in a generic message, so describe the exception that started the chain."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {summarize_error(error)[:200]}"


def _check_weights(directory: Path, name: str) -> None:
    if not (directory / "config.json").is_file() or not any(
        any(directory.glob(pattern)) for pattern in WEIGHT_FILE_PATTERNS
    ):
        remedy = "choose a model that has both, since other weight files can execute code"
        raise InputError(f"the encoder {name} lacks config.json or model.safetensors; {remedy}")


def _compute_directory_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(
        {path for pattern in ALLOWED_FILE_PATTERNS for path in directory.glob(pattern) if path.is_file()}
    ):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
