"""Offering the survey to other computers."""

import re
import socket
from types import SimpleNamespace

import psutil
import pytest
import requests

from collect.helpers import SurveyClient, choose_by_hue, serve_survey
from collect.proxies import read_recipe, run_proxy
from poe_cvx.server.http_server import HttpServer

pytestmark = pytest.mark.usefixtures("no_background_jobs")


@pytest.mark.parametrize("program", ["nginx", "caddy"])
def test_proxy_recipe_serves_the_survey(image_directory, tmp_path_factory, program):
    with (
        serve_survey(image_directory, questions=2, code="C0DE") as upstream_url,
        run_proxy(program, read_recipe(program), upstream_url, tmp_path_factory.mktemp("proxy")) as url,
    ):
        assert SurveyClient(url, "ann").complete_survey(choose_by_hue).state["done"]["code"] == "C0DE"


@pytest.mark.parametrize("program", ["nginx", "caddy"])
@pytest.mark.parametrize("has_log_directive", [True, False])
def test_proxy_recipe_logs_no_participant_while_the_survey_is_down(tmp_path, program, has_log_directive):
    recipe = read_recipe(program) if has_log_directive else re.sub("(error_log|exclude) .*", "", read_recipe(program))
    with socket.socket() as upstream:
        upstream.bind(("127.0.0.1", 0))  # reserved but not listening, so connections are refused
        with run_proxy(program, recipe, f"http://127.0.0.1:{upstream.getsockname()[1]}", tmp_path) as url:
            for path in ("", "/"):
                assert requests.get(f"{url}{path}?PROLIFIC_PID=private-id").status_code == 502
    log_text = (tmp_path / "proxy.log").read_text()
    assert ("private-id" in log_text) == bool(re.search("client: |remote_ip", log_text)) == (not has_log_directive)


@pytest.mark.parametrize(
    ("active_interfaces", "expected_hosts"),
    [({"lo", "auto", "wifi", "cable"}, ["192.0.2.7", "192.0.2.8"]), ({"lo"}, ["localhost"])],
)
def test_wildcard_host_gives_the_network_addresses(monkeypatch, active_interfaces, expected_hosts):
    addresses = {"lo": "127.0.0.1", "auto": "169.254.3.4", "wifi": "192.0.2.7", "cable": "192.0.2.8"}
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=value)] for name, value in addresses.items()}
    statuses = {name: SimpleNamespace(isup=name in active_interfaces) for name in addresses}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: statuses)
    fake_socket = SimpleNamespace(setsockopt=lambda *_: None, getsockname=lambda: ("0.0.0.0", 8000))
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: fake_socket)
    server = HttpServer("0.0.0.0")
    assert [server.url, *server.alternative_urls] == [f"http://{host}:8000/" for host in expected_hosts]
