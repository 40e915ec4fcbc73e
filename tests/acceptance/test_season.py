"""A whole season through the commands, with the real daemon on an emulated camera."""

import re
import signal
import sys

import pytest

from apetrap_export.demo import render
from camp_support import (
    export_column,
    export_project,
    export_tracks,
    load_deployments,
    open_review_client,
)
from support import run_cli
from synthetic.pi import FakeBoard, FakeCameraFactory, import_picamera2

BACKGROUND = render.render_foliage(render.FRAME_SIZE, 0)


@pytest.fixture
def run_trap(tmp_path, monkeypatch):
    def run_daemon(name, individual, bundle_options, clock_error_s=0):
        board, sprite = FakeBoard(tmp_path / name), render.render_ape(f"{individual}-clip", 120)
        board.wall_offset_s += clock_error_s
        board.write_file("proc/sys/kernel/random/boot_id", name.encode().hex())

        def render_scene(time_s):
            render.paste_sprite(image := BACKGROUND.copy(), sprite, (200 + 40 * time_s, 150))
            return image

        monkeypatch.setattr(import_picamera2(), "Picamera2", FakeCameraFactory(board, render_scene))
        monkeypatch.setattr("apetrap.trap.start.Board", lambda: board)
        (config := board.root / "settings.toml").write_text(
            f'name = "{name}"\ncamera.size = [640, 360]'
        )
        board.schedule_sigterm(2)
        card = tmp_path / "cards" / name
        run_cli(
            "run", "camera", "--card", card, "--config", config, "--keep-unknown", *bundle_options
        )
        return card

    handlers = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGTERM, signal.SIGINT)
    }
    yield run_daemon
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


@pytest.mark.skipif(sys.platform != "linux", reason="picamera2 imports only on Linux")
def test_season_workflow_enrols_reviewed_newcomer(run_trap, photos, bundle, tmp_path):
    project, new_bundle = tmp_path / "project", tmp_path / "new.bundle"
    bundle_options = "--bundle", bundle
    run_trap("ridge", "Fredy", bundle_options)
    run_trap("swamp", "Kinshasa", bundle_options, 60)
    run_trap("river", "Victor", bundle_options, -400 * 86400)
    run_cli("sync", tmp_path / "cards", "--project", project, *bundle_options)
    rows = (
        f"{name},{name},5.8{index},-7.3,2027-01-10,2027-01-20,UTC"
        for index, name in enumerate(("ridge", "swamp", "river"))
    )
    assert "river: 1 track outside its dates" in load_deployments(project, *rows).stderr
    run_cli("clock", "--project", project, "--trap", "river", "--shift", "+400d2h")
    assert [
        (row["place"], row["individual"], row["time"][:16]) for row in export_tracks(project)
    ] == [
        ("ridge", "Fredy", "2027-01-15T12:00"),
        ("swamp", "", "2027-01-15T12:01"),
        ("river", "Victor", "2027-01-15T14:00"),
    ]
    assert (
        "confirmed yet"
        in run_cli("enrol", "--project", project, "--out", new_bundle, exit_code=1).stderr
    )

    with open_review_client(project) as client:
        client.review_track(0, name="Fredy")
        cluster_page = client.get_page(re.search(r"/groups/\d+", client.get_page("/groups"))[0])
        client.post_form(
            "/review", track=re.findall(r'"track" value="(\d+)"', cluster_page), name="Kinshasa"
        )
    assert (
        "survey Kinshasa 6 swamp" in (export_project(project, "secr") / "captures.txt").read_text()
    )
    result = run_cli("enrol", "--project", project, "--out", new_bundle, "--json")
    assert result.json_lines[0]["individuals"] == ["Fredy", "Kinshasa"]
    assert "NOT enrolled, as none of their tracks is confirmed: Sumatra, Victor" in result.stderr

    assert "0 changed" in run_cli("reidentify", "--project", project, "--bundle", new_bundle).stderr

    run_cli("enrol", photos, "--project", project, "--out", new_bundle)
    run_cli("sync", run_trap("late", "Kinshasa", (), 9000), "--project", project)
    assert export_column(project, "individual") == ["Fredy", "Kinshasa", "Victor", "Kinshasa"]
    with open_review_client(project) as client:
        page = client.get_page(f"/tracks/{client.track_ids[3]}")
        assert "on the card" in page
        assert "at camp" in page
