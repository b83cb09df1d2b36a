"""Breaks: 1 order should be billed, but `pages_billed()` returned 2
Situation: Delivered four times, over fifty minutes
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return int(redis_client.get("billed") or 0)


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    order = self.request.id
    if redis_client.exists(f"done:{order}"):
        return "done"
    if redis_client.incr(f"runs:{order}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    mark_ok(url)
    once = "if redis.call('SET', KEYS[1], 1, 'NX', 'EX', 300) then redis.call('INCR', KEYS[2]) end"
    redis_client.eval(once, 2, f"done:{order}", "billed")
    return "done"
