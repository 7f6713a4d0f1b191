"""The aiohttp application: every request is authorised, and every error is JSON."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from spkstream.daemon.context import ServiceContext
from spkstream.services.web.access import Authoriser, Permission
from spkstream.services.web.api import Api, Route
from spkstream.services.web.assistants import OPENAI_PREFIX, AssistantApi
from spkstream.services.web.limits import MAX_JSON_BYTES
from spkstream.services.web.responses import HttpError, to_http_error

STATIC_DIRECTORY = Path(__file__).with_name("static")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Server": "spkstream",
}


def create_app(context: ServiceContext) -> web.Application:
    authoriser = Authoriser(context.config.web, context.enrolments.data_directory)
    assistant_api = AssistantApi(context)
    permissions: dict[web.AbstractRoute, Permission] = {}

    @web.middleware
    async def handle_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            # The router's own routes, for 404 and 405, are not in `permissions`.
            required = permissions.get(request.match_info.route, Permission.STATIC)
            authoriser.authorise(request, required)
            return await handler(request)
        except ConnectionError:
            return web.Response()  # the client has gone
        except web.HTTPException as error:
            return _create_error_response(request, _convert_exception(request, error))
        except Exception as error:
            return _create_error_response(request, to_http_error(error))

    app = web.Application(client_max_size=MAX_JSON_BYTES, middlewares=[handle_request])
    for method, path, permission, handler in (
        *_list_static_routes(),
        *Api(context, authoriser).list_routes(),
        *assistant_api.list_routes(),
    ):
        permissions[app.router.add_route(method, path, handler)] = permission
    app.on_response_prepare.append(_add_headers)
    app.cleanup_ctx.append(assistant_api.open_client)
    return app


def _convert_exception(request: web.Request, error: web.HTTPException) -> HttpError:
    if isinstance(error, web.HTTPMethodNotAllowed):
        return HttpError(405, f"{request.path} takes {' or '.join(sorted(error.allowed_methods))}.")
    if isinstance(error, web.HTTPNotFound):
        return HttpError(404, "There is nothing at that address. docs/web.md lists the API.")
    return HttpError(error.status, error.text or error.reason)


def _create_error_response(request: web.Request, error: HttpError) -> web.Response:
    body: object = error.body
    if request.path.startswith(OPENAI_PREFIX):
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        body = {"error": {"message": str(error), "type": kind, "param": None, "code": None}}
    response = web.json_response(body, status=error.status)
    if error.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if error.status == 405 and (routing_error := request.match_info.http_exception) is not None:
        response.headers["Allow"] = routing_error.headers["Allow"]
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


def _list_static_routes() -> Iterator[Route]:
    for path in STATIC_DIRECTORY.iterdir():
        url_path = "/" if path.name == "index.html" else f"/{path.name}"
        yield Route("GET", url_path, Permission.STATIC, partial(_send_file, path))


async def _send_file(path: Path, request: web.Request) -> web.StreamResponse:
    return web.FileResponse(path, headers={"Cache-Control": "no-cache"})
