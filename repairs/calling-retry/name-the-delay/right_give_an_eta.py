from datetime import UTC, datetime, timedelta

from retrylab.crawler import NotFound, mark_failed, mark_ok, site


@app.task(bind=True)
def check(self, url):
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        return "broken"
    except Exception as err:
        wait = timedelta(seconds=getattr(err, "retry_after", 0) + 0.3)
        raise self.retry(eta=datetime.now(UTC) + wait, max_retries=2)
    mark_ok(url)
    return "alive"
