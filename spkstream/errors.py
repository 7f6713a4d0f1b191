"""Errors that are shown to users without a traceback."""


class SpkstreamError(Exception):
    """A failure that the user can fix. The message states the cause and the fix."""


class ConfirmationRequiredError(SpkstreamError):
    """A refusal that the user may override. `confirmation_id` identifies the pending change."""

    def __init__(self, message: str, confirmation_id: str) -> None:
        super().__init__(message)
        self.confirmation_id = confirmation_id
