"""NativeAuthenticator, whose attendees the hub would otherwise not know until they log in."""

from typing import Any

from nativeauthenticator import NativeAuthenticator
from nativeauthenticator.handlers import ToggleAuthorizationHandler


class Approve(ToggleAuthorizationHandler):  # type: ignore[misc]
    async def get(self, slug: str) -> None:
        await super().get(slug)  # refuses all but an admin
        if self.authenticator.get_user(slug).is_authorized:
            self.user_from_username(slug)


class ApprovingAuthenticator(NativeAuthenticator):  # type: ignore[misc]
    def get_handlers(self, app: Any) -> list[tuple[str, Any]]:
        return [
            (path, Approve if handler is ToggleAuthorizationHandler else handler)
            for path, handler in super().get_handlers(app)
        ]
