"""The page of deployments and clocks, and their forms."""

from dataclasses import astuple
from functools import lru_cache
from sqlite3 import Row

from flask import Blueprint, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

from apetrap.errors import InputError
from apetrap_camp.deployments.clocks import Selection, correct_clocks
from apetrap_camp.deployments.consistency import check_deployments
from apetrap_camp.deployments.readings import format_shift
from apetrap_camp.deployments.rows import format_deployment, parse_deployment
from apetrap_camp.project import actions, history
from apetrap_camp.project.clocks import summarise_clocks
from apetrap_camp.project.database import Project
from apetrap_camp.project.deployments import COLUMNS, Deployment, read_deployments
from apetrap_camp.review.overview import read_effort

blueprint = Blueprint("deployments", __name__)


@blueprint.get("/deployments")
def show_deployments(project: Project) -> str:
    effort = read_effort(project)
    return render_template(
        "deployments.html",
        efforts=effort.deployments,
        undeployed_traps=[trap.label for trap in effort.traps if not trap.deployments],
        clocks=_read_cached_clocks(project, actions.read_effort_version(project)),
        format_shift=format_shift,
    )


@blueprint.get("/deployments/edit")
def show_form(project: Project) -> str:
    """Edit the deployment `id`, or add one for `trap`."""
    deployments = read_deployments(project)
    if deployment_id := request.args.get("id", type=int):
        deployment = deployments.get(deployment_id) or abort(404)
        fields, original = format_deployment(deployment), _get_fingerprint(deployment)
    else:
        time_zone = next((row.time_zone for row in deployments.values()), "")
        fields, original = {"trap": request.args.get("trap", ""), "time_zone": time_zone}, ""
    traps = read_effort(project).traps
    return render_template("deployment.html", fields=fields, original=original, traps=traps)


@blueprint.post("/deployments")
def submit_deployment(project: Project) -> ResponseReturnValue:
    """Ids change with every edit, so `original` identifies the deployment by its content."""
    with project.transaction():
        deployments = list(read_deployments(project).values())
        index, verb = len(deployments), "Added a"
        if original := request.form.get("original"):
            if original not in (fingerprints := list(map(_get_fingerprint, deployments))):
                raise InputError("this deployment was changed after the page was loaded")
            index, verb = fingerprints.index(original), "Changed a"
        if original and "is_removed" in request.form:
            deployment, verb = deployments.pop(index), "Removed a"
        else:
            deployment = parse_deployment({key: request.form.get(key, "") for key in COLUMNS})
            deployments[index : index + 1] = [deployment]
        summary = f"{verb} deployment of {deployment.trap} at {deployment.place}"
        history.change_deployments(project, check_deployments(deployments), summary)
    return redirect("/deployments", 303)


@blueprint.post("/clocks")
def submit_correction(project: Project) -> ResponseReturnValue:
    form = {key: text.strip() for key, text in request.form.items()}
    selection = Selection(*(form.get(field) or None for field in Selection._fields))
    pairs = zip(request.form.getlist("shown"), request.form.getlist("true"), strict=False)
    readings, shift = [pair for pair in pairs if any(pair)], form.get("shift") or None
    if "is_removed" in form:
        readings, shift = [], None
    elif bool(shift) == bool(readings):
        raise InputError("enter either a shift, or what the clock showed and the true time")
    with project.transaction():
        correct_clocks(project, selection, shift, readings)
    return redirect("/deployments", 303)


def _get_fingerprint(deployment: Deployment) -> str:
    return repr(astuple(deployment))


@lru_cache(maxsize=1)
def _read_cached_clocks(project: Project, _version: object) -> list[Row]:
    return summarise_clocks(project)
