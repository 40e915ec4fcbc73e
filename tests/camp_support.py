"""Helpers for testing a project through its commands and review pages."""

import csv
import re
from contextlib import contextmanager

from apetrap.errors import raise_error
from apetrap_camp.census.effort import compute_effort
from apetrap_camp.identification.clustering import cluster_unknown_tracks
from apetrap_camp.project.database import open_project
from apetrap_camp.project.individuals import find_root_id
from apetrap_camp.review.app import create_app
from support import run_cli

DEPLOYMENT_HEADER = "trap,place,latitude,longitude,start,end,time_zone"


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_uptime_h(project_directory):
    with open_project(project_directory, "ro") as project:
        return {
            trap.label: trap.uptime_h for trap in compute_effort(project).traps if trap.has_card
        }


def run_sync(project_directory, *arguments, exit_code=0):
    return run_cli(
        "sync", *arguments, "--project", project_directory, "--json", exit_code=exit_code
    )


def run_clear(project_directory, card, exit_code=0):
    return run_cli("clear", card, "--project", project_directory, "--yes", exit_code=exit_code)


def export_project(project_directory, format_name, *options, exit_code=0):
    output_path = project_directory.with_name(f"{project_directory.name}-{format_name}")
    arguments = "--project", project_directory, "--format", format_name, "--out", output_path
    run_cli("export", *arguments, *options, exit_code=exit_code)
    return output_path


def export_tracks(project_directory, *options):
    return read_csv_rows(export_project(project_directory, "csv", *options))


def export_column(project_directory, column, *options):
    return [row[column] for row in export_tracks(project_directory, *options)]


def load_deployments(project_directory, *rows, header=DEPLOYMENT_HEADER, exit_code=0):
    sheet_path = project_directory.with_name("deployments.csv")
    sheet_path.write_text("\n".join([header, *rows]), "utf-8")
    arguments = sheet_path, "--project", project_directory, "--json"
    return run_cli("deployments", *arguments, exit_code=exit_code)


class ReviewClient:
    """Submits the review page's forms. `track_ids` is in time order."""

    def __init__(self, project):
        self.project, self.http = project, create_app(project).test_client()
        self.track_ids = project.fetch_column("SELECT id FROM tracks ORDER BY time_s, id")
        self.token = re.search('"token" value="(.*?)"', self.get_page("/history"))[1]

    def get_page(self, url):
        response = self.http.get(url, follow_redirects=True)
        assert response.status_code == 200, url
        return response.text

    def post_form(self, url, status_code=303, **fields):
        """A name that matches no individual creates one."""
        response = self.http.post(url, data={"token": self.token, "is_new": "1", **fields})
        assert response.status_code == status_code, response.text
        return response.text

    def review_track(self, index, verdict="named", name=""):
        self.post_form("/review", track=self.track_ids[index], verdict=verdict, name=name)

    def undo_last_action(self):
        self.post_form("/undo")

    def get_individual_url(self, name):
        return f"/individuals/{find_root_id(self.project, name)}"


@contextmanager
def open_review_client(project_directory):
    with open_project(project_directory) as project:
        cluster_unknown_tracks(project, raise_error)
        yield ReviewClient(project)
