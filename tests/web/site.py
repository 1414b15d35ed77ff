"""Names that need escaping, and helpers that run an application on a loopback server."""

from contextlib import contextmanager
from threading import Thread

from poe_cvx.server.http_server import HttpServer
from poe_cvx.web.app import create_app

SCRIPT_TAG_NAME = "</script><script>window.ran = 1</script>"
HTML_MARKUP_NAME = '<b>"& &amp; $x_1$ <img src=x onerror="window.ran = 1">'
URL_UNSAFE_ID = "a/b?c=1&d #é"


def serve_site(model, tagger):
    return serve_app(create_app(model, tagger))


@contextmanager
def serve_app(app):
    """Serve `app` in a thread, and yield the base URL without a trailing slash."""
    with HttpServer(port=0) as server:
        thread = Thread(target=server.run, args=[app])
        thread.start()
        try:
            yield server.url[:-1]
        finally:
            server.stop()
            thread.join()
