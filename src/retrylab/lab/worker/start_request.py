"""The one message that a notebook sends to the runner."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class StartRequest:
    """Start a worker for this lease, in place of any that it has."""

    lease: str
    token: str  # names the keys through which the worker answers
    sources: dict[str, str]  # by scope
    options: list[str]
    folder: str
    environment: dict[str, str]  # to add to the runner's
    attempt_seconds: float

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "StartRequest":
        return StartRequest(**json.loads(text))
