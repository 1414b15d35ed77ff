"""Formatting of the library's errors and warnings for the command line."""

import shlex

from poe_cvx.common.errors import Parameter, StructuredMessage

# The command line that corresponds to a library function, for a `Parameter` that names one.
FUNCTION_COMMANDS = {"load_data": "solve", "import_comparisons": "import FILE DIR"}


def format_option(parameter: Parameter) -> str:
    """Return the command-line syntax of a library parameter, such as `--constraints votes`."""
    option, value = parameter.name.replace("_", "-"), parameter.value
    if value is False:
        # Only an option whose default can be true has a --no- form.
        text = "no --diagonal" if option == "diagonal" else f"--no-{option}"
    elif value is True or value is ...:
        text = f"--{option}"
    elif isinstance(value, dict):
        text = f"--{option} {shlex.quote(','.join(f'{key}={entry}' for key, entry in value.items()))}"
    else:
        text = f"--{option} {','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
    return f"`poe-cvx {FUNCTION_COMMANDS[parameter.function]} {text}`" if parameter.function else text


def format_for_command_line(message: Exception | str) -> str:
    """Return the text of an error or a warning, with each `Parameter` formatted as an option."""
    return message.format_message(format_option) if isinstance(message, StructuredMessage) else str(message)
