"""The parameter type of every path option. It validates outputs against inputs before a command starts."""

from pathlib import Path
from typing import Any

import click

from poe_cvx.common.errors import InputError
from poe_cvx.files.output_paths import CHART_FORMAT, CSV_FORMAT, OutputFormat, check_output_path, is_same_file

# These parameter names denote an output file in every command, so that no command can omit the validation.
_OUTPUT_OPTIONS = {"out": None, "plot": CHART_FORMAT, "folds_out": CSV_FORMAT, "predictions": CSV_FORMAT}


class CheckedPath(click.Path):
    """An input path, unless it has an `output_format` or its parameter is in `_OUTPUT_OPTIONS`.

    `source_filename` is the source file of a data directory that this output may create; see `check_output_path`.
    """

    def __init__(
        self, output_format: OutputFormat | None = None, source_filename: str = "", **path_options: Any
    ) -> None:
        super().__init__(path_type=Path, **path_options)
        self.output_format, self.source_filename = output_format, source_filename

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path: Any = super().convert(value, param, ctx)
        if ctx is None or param is None or ctx.resilient_parsing:
            return path
        inputs, outputs = ctx.meta.setdefault(__name__, ([], {}))
        if self.output_format or (self.file_okay and param.name in _OUTPUT_OPTIONS):
            if any(is_same_file(path, other) for name, (other, *_) in outputs.items() if name != param.name):
                raise InputError(f"{path} is named for two outputs; give each its own file")
            outputs[param.name] = path, self.output_format or _OUTPUT_OPTIONS[str(param.name)], self.source_filename
        elif not (param.name == "tagger_path" and ctx.params.get("add") is True):  # --add updates it in place
            inputs.append(path)
        # Click converts options before arguments, otherwise in command-line order, so revalidate on every path.
        for output_path, output_format, source_filename in outputs.values():
            check_output_path(output_path, output_format, inputs, source_filename)
        return path
