"""Request parsing shared between the pages: typed names, pagination and redirects."""

import difflib
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from flask import abort, redirect, request
from flask.typing import ResponseReturnValue

from apetrap.errors import InputError
from apetrap_camp.project import catalogue, individuals
from apetrap_camp.project.database import Project
from apetrap_camp.project.names import get_name_key, validate_name

_MAX_PAGE = 1_000_000  # keeps OFFSET within SQLite's integer range


@dataclass
class NewNameError(Exception):
    """A typed name matches no individual, and the reviewer has not confirmed that it is new."""

    field: str
    name: str
    similar_names: list[str]


class Page(NamedTuple):
    number: int
    size: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def get_url(self, step: int) -> str:
        return f"{request.path}?{urlencode(request.args.to_dict() | {'page': self.number + step})}"


def get_page(size: int) -> Page:
    return Page(min(max(request.args.get("page", 1, int), 1), _MAX_PAGE), size)


def resolve_name(project: Project, field: str, allow_new: bool = True) -> int:
    """Return the root id for the name in the form's `field`. Call it inside a transaction.

    A new individual is created only if the form also has `is_new`.
    """
    if root_id := individuals.find_root_id(project, text := request.form.get(field, "")):
        return root_id
    if not allow_new:
        raise InputError(f"no individual is named '{text}'")
    name = validate_name(text)
    if "is_new" in request.form:
        return individuals.add_individual(project, name, is_enrolled=False)
    names = {get_name_key(known): known for known in catalogue.list_names(project)}
    keys = [key for key in names if key.startswith(get_name_key(name))][:3]
    keys += difflib.get_close_matches(get_name_key(name), names)
    raise NewNameError(field, name, [names[key] for key in dict.fromkeys(keys)])


def require_root_id(project: Project, individual_id: int | None) -> int:
    """The id may be from a page that was loaded before a merge."""
    return individuals.get_root_id(project, individual_id) or abort(404)


def redirect_to_next_url() -> ResponseReturnValue:
    """Accept only a local path, to prevent an open redirect."""
    url = request.form.get("next_url", "")
    return redirect(url if re.fullmatch(r"/\w[^\s\\]*", url) else "/", 303)
