"""`download` catches only `NotFound`, so the other errors reach `autoretry_for`. Each retry waits
for the `countdown` in `retry_kwargs`.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except NotFound as err:
        print("could not fetch:", err)
        mark_failed(url)
        raise


@app.task(autoretry_for=(SiteDown, RateLimited), retry_kwargs={"max_retries": 2, "countdown": 10})
def fetch(url):
    download(url)
    mark_ok(url)
    return "done"
