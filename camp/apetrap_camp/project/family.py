"""The constraints on mothers, sexes and birth years, checked after every change to individuals."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from apetrap.errors import InputError
from apetrap_camp.project.database import Project


@contextmanager
def check_families(project: Project) -> Iterator[None]:
    """Raise InputError if the block adds a violation. An imported project may already have some."""
    existing = _find_violations(project)
    yield
    for key, message in _find_violations(project).items():
        if key not in existing:
            raise InputError(message)


def _find_violations(project: Project) -> dict[tuple[str, int], str]:
    """Return the messages by constraint and individual id."""
    rows = {row["id"]: row for row in project.fetch_all("SELECT * FROM individuals")}
    mother_ids = defaultdict(set)
    for row in rows.values():
        # A merged individual's own mother counts, or a child could be merged into its mother.
        if row["mother"]:
            mother_ids[row["root"]].add(rows[row["mother"]]["root"])
    violations = {}
    for child_id in list(mother_ids):
        child, name = rows[child_id], rows[child_id]["name"]
        ancestor_ids, frontier = set[int](), mother_ids[child_id]
        while frontier:
            ancestor_ids |= frontier
            frontier = {id_ for member in frontier for id_ in mother_ids[member]} - ancestor_ids
        if child_id in ancestor_ids:
            violations["cycle", child_id] = f"{name} would be its own ancestor"
        elif child["mother"]:
            mother = rows[rows[child["mother"]]["root"]]
            subject = f"{mother['name']}, the mother of {name}, would be"
            if mother["sex"] == "male":
                violations["sex", child_id] = f"{subject} male"
            if child["birth_year"] and (mother["birth_year"] or 0) >= child["birth_year"]:
                years = f"in {mother['birth_year']}, and {name} in {child['birth_year']}"
                violations["birth_year", child_id] = f"{subject} born {years}"
    return violations
