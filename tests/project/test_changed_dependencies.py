"""When a dependency has lost a name that we use, the error names that package and the remedy."""

import platform
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version

import pytest
from celery.exceptions import TimeoutError as GetTimeout
from celery.result import AsyncResult
from kombu import Exchange

from retrylab.errors import LabError
from retrylab.record import reading
from retrylab.record.patching import Patch, apply, wrapped
from retrylab.record.recorder import Recorder, recording


@pytest.mark.parametrize("package", ["celery", "kombu", "billiard", "amqp", "redis"])
@pytest.mark.parametrize("target", ["{}:gone", "{}:Gone.method", "{}.gone:function"])
def test_a_patch_that_does_not_fit_names_its_package(package, target):
    target = target.format(package)
    with pytest.raises(LabError) as raised:
        apply([Patch(target, print, "")], ExitStack())
    assert str(raised.value) == (
        f"Retry Lab does not fit {package} {version(package)}: it has no {target}. Upgrade Retry"
        f" Lab, or install a release of {package} that its constraints.txt names."
    )


def test_a_patch_of_the_standard_library_names_python():
    with pytest.raises(LabError, match=f"does not fit Python {platform.python_version()}"):
        apply([Patch("logging:Logger.gone", print, "")], ExitStack())


def test_a_target_that_cannot_be_imported_names_the_package_that_it_misses(tmp_path, monkeypatch):
    (tmp_path / "user_of_kombu.py").write_text("from kombu.utils import gone")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(LabError, match=f"does not fit kombu {version('kombu')}"):
        apply([Patch("user_of_kombu:function", print, "")], ExitStack())


def test_a_private_attribute_that_a_wrapper_reads_names_its_package():

    def time_out(_):
        raise GetTimeout

    result = AsyncResult("id", backend=object())
    del result._cache
    result.backend = None  # so that it is not asked to forget the result
    with recording(Recorder(None)), pytest.raises(LabError, match=r"fit celery .* '_cache'"):
        wrapped(time_out, reading.get)(result)


def test_an_error_in_the_users_own_code_is_left_alone():
    with pytest.raises(AttributeError):
        wrapped(lambda: Exchange()._gone, lambda original: original())()


@pytest.mark.parametrize(
    "use", ["from retrylab import real_worker", "from retrylab.cli import main; main(['doctor'])"]
)
def test_a_name_that_we_import_names_its_package(use):
    script = (
        f"import redis, redis.backoff, kombu.transport.redis; del redis.backoff.NoBackoff; {use}"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert f"does not fit redis {version('redis')}: cannot import name 'NoBackoff'" in said
