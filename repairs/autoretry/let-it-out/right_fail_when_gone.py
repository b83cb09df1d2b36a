"""`download` catches only `NotFound`, so the other errors reach `autoretry_for`.
`retry_backoff=True` waits up to 1 s, and then up to 2 s.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except NotFound as err:
        print("could not fetch:", err)
        mark_failed(url)
        raise


@app.task(
    autoretry_for=(SiteDown, RateLimited),
    retry_backoff=True,
    retry_kwargs={"max_retries": 2},
)
def fetch(url):
    download(url)
    mark_ok(url)
    return "done"
