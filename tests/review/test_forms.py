"""The review page's forms, history and access control, through Flask's test client."""

import mimetypes
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apetrap.errors import InputError
from apetrap.imaging import decode_jpeg
from apetrap_camp.identification.clustering import cluster_embeddings
from apetrap_camp.project import actions, catalogue, edits, history, reviews
from apetrap_camp.project.deployments import read_deployments
from apetrap_camp.review.images import compute_tone_curve
from camp_support import export_column, load_deployments, open_review_client, run_sync
from files_support import run_files, write_photo
from synthetic.cards import Boot, Visit, create_synthetic_card


def list_track_ids(client, query):
    return list(map(int, re.findall(r'name="track" value="(\d+)"', client.get_page(query))))


def test_cross_site_and_invalid_requests_are_rejected(client, project):
    http, form = client.http, {"track": 1, "verdict": "not_an_ape"}
    cross_site = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    response = http.get("/", headers={"Host": "example.test"})
    assert (response.status_code, client.token in response.text) == (400, False)
    assert http.get("/tracks/1/crops/0", headers=cross_site).status_code == 403
    assert http.post("/review", data=form).status_code == 403
    form |= {"token": client.token}
    assert http.post("/review", data=form, headers=cross_site).status_code == 403
    assert http.post("/review", data=form | {"track": 99}).status_code == 422
    assert "frame-ancestors 'none'" in http.get("/").headers["Content-Security-Policy"]
    note = {"token": client.token, "note": "", "next_url": "//example.test"}
    assert http.post("/tracks/1/note", data=note).location == "/"
    for url in ("/tracks/99", "/tracks/1/crops/10", f"/individuals/{10**30}", "/tracks/1/clip"):
        assert http.get(url).status_code == 404
    assert "valid value of the filter start" in http.get("/tracks?start=soon").text
    assert set(export_column(project, "status")) == {"unreviewed"}


def test_scripts_keep_their_type_if_the_system_maps_them_to_text(project):
    mimetypes.add_type("text/plain", ".js")
    with open_review_client(project) as client:
        assert client.http.get("/static/keys.js").mimetype == "text/javascript"


@pytest.mark.parametrize(
    ("query", "expected_indices"),
    [
        ("status=rejected", [1]),
        ("status=person", [2]),
        ("status=not_an_ape", [3]),
        ("status=confirmed", [0]),
        ("start=2027-03-02&end=2027-03-02", [6]),
        ("place=Hill&end=2027-03-01&min_confidence=0.95", [0]),
        ("trap=ridge&max_confidence=0.1", [5, 4, 3]),
        ("place=Nowhere", []),
        ("event=1", [1, 0]),
    ],
)
def test_track_filter(client, query, expected_indices):
    for index, verdict in enumerate(("named", "rejected", "person", "not_an_ape")):
        client.review_track(index, verdict, "Fredy")
    expected_ids = [client.track_ids[index] for index in expected_indices]
    assert list_track_ids(client, f"/tracks?{query}") == expected_ids


def test_person_flag_is_independent_of_the_name(client, project):
    client.review_track(0, "person")
    client.review_track(0, name="Fredy")
    assert len(export_column(project, "status")) == len(client.track_ids) - 1
    client.review_track(0, "no_person")
    assert export_column(project, "status")[0] == "confirmed"


def test_only_a_replaced_machine_name_is_corrected(client, project):
    for index in (0, 3):
        client.review_track(index, name="Victor")
    assert export_column(project, "status")[:4:3] == ["corrected", "confirmed"]


def test_swapped_names_keep_their_tracks_and_older_bundles(client, project, tmp_path):
    fredy_url, victor_url = map(client.get_individual_url, ("Fredy", "Victor"))
    assert "is in use" in client.post_form(victor_url, 422, name="fredy")
    for url, name in ((fredy_url, "Swap"), (victor_url, "Fredy"), (fredy_url, "Victor")):
        client.post_form(url, name=name)
    run_sync(project, create_synthetic_card(tmp_path / "b", Boot("b", "b1"), [Visit(1, "Fredy")]))
    assert export_column(project, "individual")[:4] == ["Victor", "Victor", "Fredy", "Victor"]


def test_undone_and_merged_names_are_free(client):
    client.review_track(3, name="Detla")
    client.undo_last_action()
    assert "Detla" not in catalogue.list_names(client.project)
    client.post_form(client.get_individual_url("Victor"), name="Detla")
    client.post_form(client.get_individual_url("Detla") + "/merge", name="Fredy")
    client.post_form(client.get_individual_url("Sumatra"), name="Detla")
    assert catalogue.list_names(client.project) == ["Detla", "Fredy"]


@pytest.mark.parametrize(
    ("name", "suffix", "fields", "cause"),
    [
        ("Sumatra", "/merge", {"name": "Fredy"}, "own ancestor"),
        ("Fredy", "/merge", {"name": "Sumatra"}, "own ancestor"),
        ("Sumatra", "/merge", {"name": "Victor"}, "would be male"),
        ("Sumatra", "", {"sex": "male"}, "would be male"),
        ("Sumatra", "", {"birth_year": "1995"}, "would be born in 1995"),
        ("Sumatra", "", {"mother": "Fredy"}, "own ancestor"),
        ("Sumatra", "", {"mother": "Victor"}, "would be male"),
        ("Fredy", "/merge", {"name": "Victor"}, "Fredy is female, but Victor is male"),
        ("Fredy", "", {"birth_year": "81"}, "not a birth year"),
        ("Fredy", "", {"name": "=Zoe"}, "formula"),
    ],
)
def test_invalid_details_and_families_are_refused(client, name, suffix, fields, cause):
    get_url = client.get_individual_url
    client.post_form(get_url("Fredy"), mother="sumatra", birth_year="1990", sex="female")
    client.post_form(get_url("Victor"), sex="male")
    state = read_state(client.project)
    assert cause in client.post_form(get_url(name) + suffix, 422, **fields)
    assert read_state(client.project) == state


def test_stale_details_form_changes_only_the_edited_field(client):
    url = client.get_individual_url("Fredy")
    client.post_form(url, name="Frédy")
    client.post_form(url, name="Fredy", shown_name="Fredy", sex="male", shown_sex="")
    assert actions.get_undoable_action(client.project)["summary"] == "Changed the sex of Frédy"


def read_state(project):
    queries = (
        "SELECT id, individual, status, doubt, proposal, is_person FROM tracks",
        "SELECT id, name, sex, birth_year, mother, root FROM individuals WHERE is_listed",
    )
    return [list(map(tuple, project.fetch_all(query))) for query in queries]


def test_undo_and_redo_retrace_any_sequence_of_changes(client):
    project, ids = client.project, st.integers(1, 3)
    changes = st.one_of(
        st.tuples(st.just("review"), st.integers(1, 7), ids),
        st.tuples(st.sampled_from(["exclude", "merge", "mother", "rename", "revert"]), ids, ids),
    )

    def apply_change(kind, first, second):
        roots = project.fetch_mapping("SELECT id, root FROM individuals")
        if kind in ("review", "exclude"):
            selections = ({first: roots[second]}, {})[:: 1 if kind == "review" else -1]
            reviews.add_review(project, "named", *selections)
        elif kind == "merge":
            edits.merge_individuals(project, roots[first], roots[second])
        elif kind == "revert":
            history.revert_action(project, first_action_id + first)
        else:
            values = {"mother": str(roots[second])} if kind == "mother" else {"name": f"N{second}"}
            edits.edit_individual(project, roots[first], values)

    @settings(max_examples=40)
    @given(st.lists(changes, max_size=8))
    def check_sequence(sequence):
        project.execute("SAVEPOINT example")
        try:
            states = {actions.get_undoable_action(project)["id"]: read_state(project)}
            for change in sequence:
                project.execute("SAVEPOINT change")
                try:
                    apply_change(*change)
                except InputError:
                    project.execute("ROLLBACK TO change")
                states[project.fetch_scalar("SELECT max(id) FROM actions")] = read_state(project)
            expected = list(states.values())
            history.recompute_project(project)
            assert read_state(project) == expected[-1]
            for step, step_states in (
                (history.undo_last_action, reversed(expected[:-1])),
                (history.redo_last_action, expected[1:]),
            ):
                for state in step_states:
                    step(project)
                    assert read_state(project) == state
        finally:
            project.execute("ROLLBACK TO example")
            project.execute("RELEASE example")

    first_action_id = actions.get_undoable_action(project)["id"]
    check_sequence()


def test_new_change_clears_redo(client):
    client.review_track(0, "rejected")
    client.undo_last_action()
    client.review_track(1, "rejected")
    assert "nothing to redo" in client.post_form("/redo", 422)


def test_sheet_is_undone_and_stale_deployment_is_refused(client, project):
    original = re.search('"original" value="(.*?)"', client.get_page("/deployments/edit?id=1"))[1]
    before = set(read_deployments(client.project).values())
    load_deployments(project, "ridge,Valley,5,-7,2027-03-01,2027-03-09,UTC")
    assert "Valley" in client.get_page("/")
    fields = {"original": original.replace("&#39;", "'"), "is_removed": "1"}
    assert "changed after" in client.post_form("/deployments", 422, **fields)
    client.undo_last_action()
    assert set(read_deployments(client.project).values()) == before
    assert "Valley" not in client.get_page("/")


def test_history_travels_between_projects(project, tmp_path):
    other = shutil.copytree(project, tmp_path / "other")
    with open_review_client(other) as client:
        client.post_form("/tracks/1/note", note="Limps")
        client.post_form("/tracks/1/additions", name="Infant", party_size="6")
        client.review_track(1, "rejected")
        client.undo_last_action()
        run_sync(project, other)
        client.post_form("/redo")
    run_sync(project, other)
    with open_review_client(project) as client:
        page = client.get_page("/tracks/1")
    assert all(text in page for text in ("Limps", "Added: Infant, a party of 6"))
    assert {"added", "rejected"} < set(export_column(project, "status"))


@pytest.mark.parametrize(("answer", "individual_count"), [("same", 4), ("different", 5)])
def test_namesake_question_is_answered_and_undone(project, tmp_path, answer, individual_count):
    other = shutil.copytree(project, tmp_path / "other")
    for directory, index in ((project, 3), (other, 6)):
        with open_review_client(directory) as client:
            client.review_track(index, name="Zoe")
    run_sync(project, other)
    with open_review_client(project) as client:
        assert "1 question" in client.get_page("/")
        ids = re.findall(r'"(individual|other)" value="(\d+)"', client.get_page("/questions"))
        client.post_form("/questions", answer=answer, **dict(ids))
        assert "1 question" not in client.get_page("/")
        assert len(catalogue.list_names(client.project)) == individual_count
        client.undo_last_action()
        assert "1 question" in client.get_page("/")


def test_overview_accounts_for_files(client, project, tmp_path):
    write_photo(tmp_path / "camera/1.jpg")
    (tmp_path / "camera/2.mp4").write_bytes(b"")
    (tmp_path / "camera/notes.txt").write_text("text")
    run_files(tmp_path / "camera", card=tmp_path / "files", exit_code=1)
    client.get_page("/")
    run_sync(project, tmp_path / "files")
    text = re.sub(r"\s*<.*?>\s*", " ", client.get_page("/"))
    assert re.search(r"3 files.*Processed +1 +1 of them.*Skipped +1.*Failed +1.*2\.mp4", text, re.S)


def test_tone_curve_brightens_dark_faces_but_not_black_images(client):
    face = decode_jpeg(client.http.get("/tracks/1/crops/0?original=1").data)
    black, gain, gamma = compute_tone_curve(face // 6)
    assert np.median(((face // 6 / 255 - black) * gain).clip(0, 1) ** gamma) > 0.25
    assert compute_tone_curve(np.zeros_like(face)).gain < 6


def test_cluster_embeddings_respects_cannot_link():
    cannot_link = np.zeros((5, 5), bool)
    cannot_link[0, 1] = cannot_link[1, 0] = True
    labels = cluster_embeddings(np.ones((5, 8)), cannot_link)
    assert labels[0] != labels[1]
    assert len(set(labels)) == 2
