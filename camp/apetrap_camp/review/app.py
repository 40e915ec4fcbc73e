"""The Flask application and its server: access control, headers and error pages."""

import logging
import mimetypes
import secrets
import signal
import sqlite3
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, abort, g, render_template, request
from werkzeug.exceptions import HTTPException, NotFound
from werkzeug.serving import make_server

from apetrap.console import format_count
from apetrap.errors import InputError, format_error
from apetrap.storage.record import SUBJECT_LABELS
from apetrap_camp.identification.background import name_in_background
from apetrap_camp.project import actions
from apetrap_camp.project.database import Project
from apetrap_camp.project.timeline import to_datetime
from apetrap_camp.review import (
    clips,
    clusters,
    deployments,
    history,
    images,
    individuals,
    overview,
    proposals,
    search,
    tracks,
)
from apetrap_camp.review.forms import NewNameError

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# With nosniff, browsers reject the wrong types that the Windows registry may give these.
_MIME_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_MODULES = (clusters, deployments, history, individuals, overview, proposals, search, tracks)
_MEDIA_MODULES = (clips, images)
_NOT_FOUND_MESSAGE = "This project has no such page, track or individual."
_RESTARTED_MESSAGE = "apetrap was restarted after this page was loaded. Reload it, and try again."


def serve_project(project: Project, port: int, open_browser: bool) -> None:
    """Print the URL on stdout, and serve until interrupted."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    # Unwind as for Ctrl-C, so that the last confirmations still update the machine's names.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with name_in_background(project.directory) as namer:
        app = create_app(project, namer.request_refresh)
        server = make_server(_LOOPBACK, port, app, threaded=True)
        print(url := f"http://{_LOOPBACK}:{server.port}/", flush=True)
        logger.info("Every change is saved immediately. Stop with Ctrl-C.")
        if open_browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.serve_forever()


def create_app(project: Project, on_change: Callable[[], object] = lambda: None) -> Flask:
    """`on_change` is called after every request that changed the project."""
    for suffix, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, suffix)
    app, lock = Flask(__package__), threading.Lock()
    # TRUSTED_HOSTS prevents DNS rebinding.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=100_000)
    for module in (*_PAGE_MODULES, *_MEDIA_MODULES):
        app.register_blueprint(module.blueprint)
    page_blueprints = {module.blueprint.name for module in _PAGE_MODULES}

    @app.url_value_preprocessor
    def inject_project(_endpoint: str | None, view_arguments: dict[str, Any] | None) -> None:
        if request.blueprint and view_arguments is not None:
            view_arguments["project"] = project

    _add_access_control(app)

    @app.before_request
    def acquire_lock() -> None:
        """Pages share one connection, so they run one at a time. Media do not wait for them."""
        if request.blueprint in page_blueprints:
            g.has_lock = lock.acquire()

    @app.teardown_request
    def release_lock(_error: BaseException | None) -> None:
        if g.pop("has_lock", False):
            lock.release()

    @app.after_request
    def notify_change(response: Response) -> Response:
        if request.method == "POST" and response.status_code == 303:
            on_change()
        return response

    _add_error_pages(app, project)
    _configure_templates(app, project)
    overview.read_effort(project)  # warms the cache, so that the first request is fast
    return app


def _add_access_control(app: Flask) -> None:
    app.jinja_env.globals["csrf_token"] = csrf_token = secrets.token_urlsafe()

    @app.before_request
    def reject_cross_site_request() -> None:
        is_cross_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_navigation = request.headers.get("Sec-Fetch-Dest") == "document"
        if is_cross_site and not (is_navigation and request.method == "GET"):
            abort(403, "Other sites cannot use this page.")
        token = request.form.get("token", "").encode()
        if request.method == "POST" and not secrets.compare_digest(token, csrf_token.encode()):
            abort(403, _RESTARTED_MESSAGE)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _add_error_pages(app: Flask, project: Project) -> None:
    def render_error(error: Exception) -> tuple[str, int] | HTTPException:
        if isinstance(error, OverflowError):  # an id past SQLite's range
            error = NotFound()
        if isinstance(error, sqlite3.Error):
            error = InputError(f"{project.directory}: {error}")
        if isinstance(error, (InputError, OSError)):
            return render_template("error.html", message=format_error(error)), 422
        assert isinstance(error, HTTPException)
        if error.code == 400 and not request.blueprint:
            return error  # an untrusted host must not receive the CSRF token
        message = _NOT_FOUND_MESSAGE if error.code in (404, 405) else error.description
        return render_template("error.html", message=message, code=error.code), error.code or 500

    for error_type in (HTTPException, InputError, OSError, OverflowError, sqlite3.Error):
        app.register_error_handler(error_type, render_error)
    app.register_error_handler(
        NewNameError, lambda error: (render_template("new_name.html", question=error), 409)
    )


def _configure_templates(app: Flask, project: Project) -> None:
    @app.context_processor
    def get_history_context() -> dict[str, Any]:
        return {
            "undoable_action": actions.get_undoable_action(project),
            "redoable_action": actions.get_redoable_action(project),
        }

    @app.template_filter()
    def format_time(time_s: float | None, offset_s: int | None) -> str:
        return "no date" if time_s is None else f"{to_datetime(time_s, offset_s):%Y-%m-%d %H:%M}"

    app.jinja_env.filters |= {"format_count": format_count, "format_number": "{:,}".format}
    app.jinja_env.globals |= {
        "title": project.directory.resolve().name,
        "subject_labels": SUBJECT_LABELS,
        # Part of every image's URL, as the same port may later serve another project.
        "cache_key": secrets.token_hex(4),
    }
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)
