"""Running the reverse-proxy recipes of docs/collecting.md on loopback, without TLS."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from collect.helpers import wait_until

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "collecting.md"
NGINX_TEMPLATE = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log /dev/stdout;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; {recipe} }}
}}
"""


def read_recipe(program):
    language = {"nginx": "nginx", "caddy": "caddyfile"}[program]
    return re.search(rf"```{language}\n(.*?)```", MANUAL_PATH.read_text(encoding="utf-8"), re.DOTALL)[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_proxy(program, recipe, upstream_url, working_directory):
    """Yield the survey's public URL, without a trailing slash. All logs go to proxy.log in `working_directory`."""
    if not (executable := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        pytest.skip(f"needs {program}, such as Debian's package")
    with socket.create_server(("127.0.0.1", 0)) as port_probe:
        port = port_probe.getsockname()[1]
    url, config_path = f"http://127.0.0.1:{port}", working_directory / "proxy.conf"
    recipe = recipe.replace("127.0.0.1:8000", upstream_url.removeprefix("http://"))
    if program == "nginx":
        config_path.write_text(NGINX_TEMPLATE.format(port=port, recipe=recipe))
        arguments, url = ["-p", working_directory, "-c", config_path, "-e", "stderr"], f"{url}/shoes"
    else:
        recipe = recipe.replace("{", "{\nadmin off", 1).replace("survey.example.org {", f"{url} {{\nbind 127.0.0.1")
        config_path.write_text(recipe)
        arguments = ["run", "--adapter", "caddyfile", "--config", config_path]
    environment = os.environ | dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(working_directory))
    with (
        (working_directory / "proxy.log").open("a") as log,
        subprocess.Popen([executable, *arguments], stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, Path(log.name).read_text()
            yield url
        finally:
            process.terminate()
