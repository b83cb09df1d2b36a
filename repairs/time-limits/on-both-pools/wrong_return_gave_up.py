"""Breaks: FAILURE with the site's error, but the backend says SUCCESS 'gave up'
Situation: A page that is gone
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    mark = mark_failed
    try:
        site.get(url)
        mark = mark_ok
        return "done"
    except SiteDown as err:
        mark = None
        raise self.retry(exc=err, countdown=0.2)
    except NotFound:
        return "gave up"
    finally:
        if mark:
            mark(url)
