"""Loaded PyTorch models that map one text, image or sound to a unit vector."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers

from poe_cvx.audio.decoding import decode_audio
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.media import open_image
from poe_cvx.encoders.checkpoints import Checkpoint, summarize_error
from poe_cvx.encoders.pooling import pool_tokens, read_pooling_modes

MAX_WINDOW_TOKENS = 512  # the model's limit may be lower
DEFAULT_WINDOW_SECONDS = 10  # unless the model has a fixed input length
MAX_ENCODER_IMAGE_SIDE = 1024  # in pixels; above the input resolution of any encoder
_SAFE_LOAD_OPTIONS = {"local_files_only": True, "trust_remote_code": False}


class Network:
    """A loaded model. Inputs are encoded one at a time, so that a vector never depends on the rest of a batch."""

    preprocessor_class_name: str  # a class in transformers
    probe_input: Any  # a minimal input, to check that the model accepts this medium

    def __init__(self, directory: Path) -> None:
        self.preprocessor = getattr(transformers, self.preprocessor_class_name).from_pretrained(
            directory, **_SAFE_LOAD_OPTIONS
        )
        model, loading_info = transformers.AutoModel.from_pretrained(
            directory,
            use_safetensors=True,
            attn_implementation=None,  # config.json could otherwise select remote code
            dtype=torch.float32,
            output_loading_info=True,
            **_SAFE_LOAD_OPTIONS,
        )
        # Missing weights are initialised randomly. These ones are often omitted from checkpoints, and are unused here.
        unused_prefixes = ("pooler.", "decoder.", "masked_spec_embed")
        if missing_keys := sorted(key for key in loading_info["missing_keys"] if not key.startswith(unused_prefixes)):
            raise ValueError(f"the checkpoint lacks the weight {missing_keys[0]}")
        model = model.get_encoder() if getattr(model.config, "is_encoder_decoder", False) else model
        self.model = model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        self._lock = Lock()  # server threads share the network, and tokenizers are not thread-safe

    def read_input(self, content: Any) -> Any:
        return content

    def encode_input(self, decoded_input: Any) -> FloatArray:
        """Return the normalised mean of the windows' unit vectors, weighted by window length."""
        with self._lock, torch.inference_mode():
            total = np.sum(
                [size * _normalise_vector(vector.cpu().numpy()) for size, vector in self.encode_windows(decoded_input)],
                axis=0,
            )
        return _normalise_vector(total).astype(np.float32)

    def encode_windows(self, decoded_input: Any) -> Iterator[tuple[int, torch.Tensor]]:
        """Yield the length and the vector of each window."""
        raise NotImplementedError

    def run_forward(self, inputs: Mapping[str, torch.Tensor], method_name: str) -> Any:
        """Run a forward pass, through `method_name` if the model has it, as multimodal models such as CLIP do."""
        forward = getattr(self.model, method_name, self.model)
        return forward(**{name: value.to(self.model.device) for name, value in inputs.items()})


class TextNetwork(Network):
    """Pools as the sentence-transformers configuration says, and by the mean if there is none."""

    preprocessor_class_name, probe_input = "AutoTokenizer", "a"

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        if len(self.preprocessor) <= len(self.preprocessor.all_special_ids):
            raise ValueError("the checkpoint has no tokenizer")
        trained_length = (
            _read_json_config(directory / "sentence_bert_config.json").get("max_seq_length") or MAX_WINDOW_TOKENS
        )
        self.window_length = min(trained_length, self.preprocessor.model_max_length, MAX_WINDOW_TOKENS)
        self.pooling_modes = read_pooling_modes(_read_json_config(directory / "1_Pooling/config.json"))

    def encode_windows(self, decoded_input: str) -> Iterator[tuple[int, torch.Tensor]]:
        text = decoded_input.encode(errors="replace").decode()  # the tokenizer rejects lone surrogates
        tokenized = self.preprocessor(
            text, max_length=self.window_length, truncation=True, return_overflowing_tokens=True
        )
        for tokens in tokenized["input_ids"]:
            output = self.run_forward({"input_ids": torch.tensor([tokens])}, "get_text_features")
            hidden_states = output.last_hidden_state[0]
            if hasattr(self.model, "get_text_features"):
                yield len(tokens), output.pooler_output[0]
            else:
                yield len(tokens), pool_tokens(hidden_states, self.pooling_modes)


class ImageNetwork(Network):
    """Pools by the CLS token if the model has one, and otherwise by the model's pooler."""

    preprocessor_class_name, probe_input = "AutoImageProcessor", np.zeros((32, 32, 3), np.uint8)

    def read_input(self, content: Path) -> Any:
        return open_image(content, MAX_ENCODER_IMAGE_SIDE)

    def encode_windows(self, decoded_input: Any) -> Iterator[tuple[int, torch.Tensor]]:
        inputs = self.preprocessor(decoded_input, input_data_format="channels_last", return_tensors="pt")
        output = self.run_forward(inputs, "get_image_features")
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        yield 1, output.last_hidden_state[0, 0] if has_class_token else output.pooler_output.flatten()


class SoundNetwork(Network):
    """Pools by the model's pooler if it has one, and otherwise by the mean over time."""

    preprocessor_class_name, probe_input = "AutoFeatureExtractor", np.zeros(8000, np.float32)

    def read_input(self, content: Path) -> FloatArray:
        return decode_audio(content, self.preprocessor.sampling_rate)

    def encode_windows(self, decoded_input: FloatArray) -> Iterator[tuple[int, torch.Tensor]]:
        sample_rate = self.preprocessor.sampling_rate
        padded_length = getattr(self.preprocessor, "n_samples", None)  # Whisper pads every window to this length
        window_length = padded_length or DEFAULT_WINDOW_SECONDS * sample_rate
        # Drop a remainder under 1% of a window, such as an MP3's padding.
        window_count = max(1, math.ceil(len(decoded_input) / window_length - 0.01))
        for window in np.array_split(decoded_input[: window_count * window_length], window_count):
            output = self.run_forward(
                self.preprocessor(window, sampling_rate=sample_rate, return_tensors="pt"), "get_audio_features"
            )
            if (pooled := getattr(output, "pooler_output", None)) is None:
                hidden_states = output.last_hidden_state[0]
                unpadded_step_count = math.ceil(len(hidden_states) * len(window) / (padded_length or len(window)))
                pooled = hidden_states[:unpadded_step_count].mean(dim=0)
            yield len(window), pooled.flatten()


NETWORK_CLASSES: dict[str, type[Network]] = {"text": TextNetwork, "image": ImageNetwork, "sound": SoundNetwork}


@lru_cache(maxsize=len(NETWORK_CLASSES))
def load_network(medium: str, checkpoint: Checkpoint) -> Network:
    directory = checkpoint.resolve_directory()
    try:
        with _suppress_transformers_output():
            network = NETWORK_CLASSES[medium](directory)
            network.encode_input(network.probe_input)
    except Exception as error:  # the exception type depends on the architecture
        cause = summarize_error(error).replace(str(directory), checkpoint.name)[:120]
        raise InputError(
            f"{checkpoint.name} is not a usable {medium} encoder ({cause}); choose another model"
        ) from error
    return network


@contextmanager
def _suppress_transformers_output() -> Iterator[None]:
    """Suppress transformers' progress bar, its report of unused weights and its warnings to model authors."""
    logging = transformers.logging
    previous_verbosity = logging.get_verbosity()
    previous_hook = logging.set_tqdm_hook(lambda tqdm_factory, args, _: tqdm_factory(*args, disable=True))
    logging.set_verbosity_error()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "At least one mel filter")  # issued by the default sound model
            yield
    finally:
        logging.set_verbosity(previous_verbosity)
        logging.set_tqdm_hook(previous_hook)


def _read_json_config(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _normalise_vector(vector: FloatArray) -> FloatArray:
    return vector / (np.linalg.norm(vector) or 1)
