"""Breaks: FAILURE with the site's error, but the backend says SUCCESS 'gave up'
Situation: A site that stays down
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def give_up(url):
    mark_failed(url)
    return "gave up"


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        return give_up(url)
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            return give_up(url)
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
