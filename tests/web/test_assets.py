import mimetypes
from urllib.request import ProxyHandler, build_opener

import pytest

from web.site import serve_site


@pytest.mark.parametrize(("path", "media_type"), [("web/main.js", "text/javascript"), ("maps/map.css", "text/css")])
def test_asset_media_type_overrides_system_mime_registry(model, path, media_type):
    mimetypes.add_type("text/plain", path[path.index(".") :])
    with serve_site(model, None) as url, build_opener(ProxyHandler({})).open(f"{url}/{path}") as response:
        assert response.headers.get_content_type() == media_type
