"""Maps action names to coroutine functions, and validates their arguments."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from spkstream.errors import SpkstreamError
from spkstream.progress import ProgressCallback, ignore_progress

Action = Callable[..., Awaitable[Any]]
"""Takes and returns plain data. A parameter named `report` receives the progress callback."""
REPORT_PARAMETER = "report"


class ActionRegistry:
    def __init__(self) -> None:
        self._actions: dict[str, Action] = {}

    def register(self, name: str, action: Action) -> None:
        if name in self._actions:
            raise ValueError(f"the action {name!r} is already registered")
        self._actions[name] = action

    def register_all(self, actions: Mapping[str, Action]) -> None:
        for name, action in actions.items():
            self.register(name, action)

    async def perform(
        self, action: str, arguments: Mapping[str, Any], report: ProgressCallback = ignore_progress
    ) -> Any:
        """Run the action named `action`. `report` is called on the event loop."""
        if (function := self._actions.get(action)) is None:
            raise SpkstreamError(
                f"The daemon has no action {action!r}. Restart it if spkstream was upgraded."
            )
        values = validate_arguments(action, function, arguments)
        if REPORT_PARAMETER in inspect.signature(function).parameters:
            values[REPORT_PARAMETER] = report
        return await function(**values)


def validate_arguments(
    name: str, function: Callable[..., Any], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `arguments` coerced to the annotations of `function`. `name` prefixes errors."""
    signature = inspect.signature(function)
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", REPORT_PARAMETER)
    ]
    try:
        values = signature.replace(parameters=parameters).bind(**arguments).arguments
    except TypeError as error:
        raise SpkstreamError(f"{name}: {error}.") from None
    hints = get_type_hints(function)
    for parameter, value in values.items():
        try:
            values[parameter] = TypeAdapter(hints[parameter]).validate_python(value)
        except ValidationError as error:
            raise SpkstreamError(f"{name}: {parameter}: {error.errors()[0]['msg']}.") from None
    return values
