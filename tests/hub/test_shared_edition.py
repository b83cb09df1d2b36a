import os

import pytest

from retrylab.errors import LabError
from retrylab.hub.edition import share_edition
from retrylab.learner.syllabus import OURS
from retrylab.team.new import new_edition


@pytest.fixture
def edition(tmp_path):
    new_edition(tmp_path / "edition")
    (tmp_path / "edition" / "notes.txt").write_text("private")
    return tmp_path / "edition"


def test_any_user_can_read_the_snapshot_and_it_holds_only_the_course(edition, tmp_path):
    umask = os.umask(0o077)
    try:
        snapshot = share_edition(edition, tmp_path)
    finally:
        os.umask(umask)
    for path in [snapshot, *snapshot.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644)
        assert path.is_dir() or path.read_text() != "private"


def test_a_question_that_no_module_has_is_found_at_the_start(edition, tmp_path):
    module = edition / "modules" / "welcome_mail.py"
    module.write_text(module.read_text().replace("how_many =", "renamed ="))
    with pytest.raises(LabError, match="no question named 'welcome-mail/how-many'"):
        share_edition(edition, tmp_path)


def test_the_snapshot_is_not_taken_for_the_edition(edition, tmp_path):
    snapshot = share_edition(edition, tmp_path)
    with pytest.raises(LabError, match="The hub overwrites"):
        share_edition(snapshot, tmp_path)


def test_our_own_course_needs_no_snapshot(tmp_path):
    assert share_edition(OURS, tmp_path) is None
