"""Outside the lab, the site and the payment service keep their records in a file."""

import pytest

from retrylab.crawler import SiteDown, billing, mark_ok, site, status
from retrylab.errors import LabError
from retrylab.record.recorder import set_default_recorder


@pytest.fixture(autouse=True)
def no_lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    recorder = set_default_recorder(None)
    yield
    set_default_recorder(recorder)


def test_the_site_follows_its_script_and_a_new_script_starts_afresh():
    site.script("/a", "down", "ok", links=["/b"])
    with pytest.raises(SiteDown):
        site.get("/a")
    assert site.get("/a").links == ["/b"]
    mark_ok("/a")
    assert (site.requests("/a"), status("/a")) == (2, "ok")
    site.script("/a", "ok")
    assert (site.requests("/a"), status("/a")) == (0, None)


def test_only_a_key_prevents_a_second_charge():
    for key in (7, "7", None):
        billing.charge(7, key=key)
    assert (billing.charges(7), billing.charges(8)) == (2, 0)


def test_only_the_lab_can_hold_a_request():
    site.script("/a", "hold")
    with pytest.raises(LabError, match="Only the lab can `hold`"):
        site.get("/a")


def test_a_program_with_no_broker_is_told_that_it_needs_the_lab(monkeypatch, tmp_path):
    monkeypatch.delenv("CELERY_BROKER_URL")
    with pytest.raises(LabError, match="This needs the lab"):
        site.script("/a", "ok")
    assert not list(tmp_path.iterdir())
