"""The task that `retrylab doctor` runs. It passes most places at which the lab watches Celery."""

from typing import Any

from celery import Celery, Task

app = Celery("doctor", broker="redis://", backend="redis://", set_as_current=False)


class Noted(Task):  # type: ignore[misc]
    def on_success(self, *args: Any) -> None:
        print("done")


@app.task(name="add", bind=True, base=Noted, acks_late=True, shared=False)  # type: ignore[untyped-decorator]
def add(self: Any, x: int, y: int) -> int | None:
    try:
        if not self.request.retries:
            raise self.retry(countdown=0.1)
    except Exception:
        return x + y
    return None
