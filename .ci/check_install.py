"""Install poe-cvx in a new environment outside the checkout, and smoke-test solve, map, tagger and serve.

python .ci/check_install.py WHEEL|SDIST|git+URL
"""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener


def check_install(source: str, working_directory: Path) -> None:
    venv.create(working_directory / "env", symlinks=True)
    python, command = working_directory / "env/bin/python", working_directory / "env/bin/poe-cvx"
    process_options = {
        "cwd": working_directory,
        "env": os.environ | {"POE_CVX_CACHE": str(working_directory / "cache")},
        "text": True,
    }

    def install_package(name: str) -> None:
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "-q", "--no-compile", f"{name} @ {source}"], check=True)

    def run_command(arguments: str, code: int = 0) -> subprocess.CompletedProcess[str]:
        result = subprocess.run([command, *arguments.split()], capture_output=True, timeout=300, **process_options)
        assert result.returncode == code, f"poe-cvx {arguments}\n{result.stderr}"
        return result

    install_package("poe-cvx")
    assert json.loads(run_command("solve --kernels tag,bio --out demo.model --json").stdout)["certified"]
    run_command("map demo.model --out map.html")
    run_command("tagger train --out demo.tagger")
    assert ".[web]" in run_command("serve --port 0", code=1).stderr
    assert ".[dask]" in run_command("tagger evaluate --scheduler inproc://none", code=1).stderr

    install_package("poe-cvx[web]")
    serve_command = [command, "serve", "--port", "0", "--model", "demo.model", "--tagger", "demo.tagger"]
    with subprocess.Popen(serve_command, stdout=subprocess.PIPE, **process_options) as server:
        try:
            url = re.search(r"http://\S+(?=/)", server.stdout.readline())[0]
            open_url = build_opener(ProxyHandler({})).open
            assets = re.findall(r'(?:src|href)="(\S+\.(?:js|css))"', open_url(url).read().decode())
            song = json.load(open_url(f"{url}/api/search?word=calm"))["songs"][0]
            assert assets
            assert all(
                open_url(url + path).read() for path in [*(f"/{asset}" for asset in assets), "/api/map", song["audio"]]
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    (target,) = sys.argv[1:]
    with TemporaryDirectory() as temporary_directory:
        check_install(Path(target).resolve().as_uri() if os.path.isfile(target) else target, Path(temporary_directory))
