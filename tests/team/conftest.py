import pytest

from retrylab.team.new import new_edition


@pytest.fixture
def edition(tmp_path):
    new_edition(tmp_path / "our course")
    return tmp_path / "our course"
