"""The grader must pass the 0.1.0 solution, whose only mark expires. The shown one does better."""

from lessons import solution_of

from retrylab.crawler import story
from retrylab.grading.experiments import Experiment, run_experiments

URL = "https://example.com/a"
AFTER_EVERY_EXPIRY = f"""\
crawl.delay({URL!r})
settle()
for key in redis_client.keys():
    if redis_client.ttl(key) > 0:
        redis_client.delete(key)
later = crawl.delay({URL!r}).get(timeout=10)
"""


def test_a_page_is_still_skipped_once_every_key_that_can_expire_has_gone():
    solution = solution_of("dedupe-mark/fetch-once")
    [run] = run_experiments([Experiment(solution, AFTER_EVERY_EXPIRY)])
    assert run.names["later"] == "skipped"
    assert story.answers(run.trace, URL) == ["ok"]
