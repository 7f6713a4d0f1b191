"""A request's arguments, from its query and its JSON body."""

import asyncio
import json
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from spkstream.services.web import limits
from spkstream.services.web.responses import HttpError


class Query(BaseModel):
    """The query parameters of a route that takes no JSON body."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


QueryT = TypeVar("QueryT", bound=Query)


def parse_query(model: type[QueryT], request: web.Request) -> QueryT:
    if unknown := request.query.keys() - model.model_fields.keys():
        known = ", ".join(model.model_fields)
        raise HttpError(400, f"There is no parameter {min(unknown)!r}. The parameters: {known}.")
    try:
        return model.model_validate(dict(request.query))
    except ValidationError as error:
        problem = error.errors()[0]
        raise HttpError(400, f"`{problem['loc'][0]}` in the query: {problem['msg']}.") from None


async def read_arguments(request: web.Request) -> dict[str, Any]:
    """The query parameters, and the body's JSON object if there is a body."""
    try:
        body = await asyncio.wait_for(request.read(), limits.IDLE_TIMEOUT_S)
        if isinstance(arguments := json.loads(body or b"{}"), dict):
            return dict(request.query) | arguments
    except web.HTTPRequestEntityTooLarge:
        raise HttpError(413, f"JSON holds {limits.MAX_JSON_BYTES // 1000} kB at most.") from None
    except (ValueError, RecursionError, TimeoutError):
        pass
    raise HttpError(400, 'The body must be a JSON object, as in {"room": "kitchen"}.')
