"""Downloads in a browser test."""


def download_text(page, control):
    """Click `control`, and return the text of the file that the browser saves."""
    with page.expect_download() as download:
        control.click(delay=80)
    return download.value.path().read_text(encoding="utf-8")
