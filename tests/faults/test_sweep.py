"""The sweep in "Settings for production" resends an order once, and then reports it once."""

from faults.deployment import MODEL, Deployment


def test_only_an_uncharged_order_is_resent_and_then_reported(tmp_path):
    with Deployment(tmp_path, "redis", None, MODEL) as run:
        run.ask("script", "order-gone", "gone")
        for order in ("order-gone", "order-ok"):
            run.ask("accept", order)
        run.start()
        run.wait(lambda: run.is_charged("order-ok"), "the charge")
        for _ in range(3):
            run.ask("sweep")
        run.finish()
        assert [run.ask("requests", order) for order in ("order-gone", "order-ok")] == [2, 1]
    reports = (tmp_path / "caller.log").read_text()
    assert reports == "ALERT 'order-gone' was sent twice, and is not charged\n"
