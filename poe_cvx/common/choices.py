"""The allowed values of options. They have their own module so that the command's help does not import numpy."""

SOLVERS = ("gradient", "sdp", "ascent")
DEFAULT_BENCHMARK_SOLVERS = ("verbatim", "reduced", "gradient")
BENCHMARK_SOLVERS = (*DEFAULT_BENCHMARK_SOLVERS, "ascent", "sdpa")
LOSSES = ("hinge", "logistic")
TUNING_METRICS = ("accuracy", "recall")
COMPARISON_QUESTION_KINDS = ("triplet", "odd", "pick")  # question kinds of `collect` that produce comparisons
ANNOTATION_QUESTION_KINDS = ("words", "game")  # question kinds that produce word annotations
DEFAULT_ENCODERS = {  # the default model for each modality, on the Hugging Face hub
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "facebook/dinov2-small",
    "sound": "MIT/ast-finetuned-audioset-10-10-0.4593",
}
FEATURELESS_KERNELS = ("design", "identity")  # they cannot embed a new item
