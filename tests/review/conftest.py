import shutil
import threading
from unittest.mock import patch

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from apetrap_export.demo import render
from camp_support import load_deployments, open_review_client, run_sync
from support import run_cli, write_video
from synthetic.cards import Boot, Visit, create_synthetic_card

# Three events. The first three tracks are named, then comes a group of three, and one is tentative.
VISITS = [
    Visit(100, "Fredy", 0.99),
    Visit(200, "Victor", 0.86),
    Visit(300, "Fredy", 0.9),
    *(Visit(start_s, None, 0.05, embedding_seed=1) for start_s in (9400, 9500, 9600)),
    Visit(90_000, None, 0.6, embedding_seed=2),
]
DEPLOYMENTS = (
    "ridge,Hill,5.8,-7.3,2027-03-01,2027-03-09,UTC",
    "swamp,Bai,5.81,-7.28,2027-03-01,2027-03-09,UTC",
)


@pytest.fixture(scope="session")
def template_project(tmp_path_factory, bundle):
    directory = tmp_path_factory.mktemp("review")
    card = create_synthetic_card(directory / "card", Boot("ridge", "a1"), VISITS)
    run_sync(directory / "project", card, "--bundle", bundle)
    load_deployments(directory / "project", *DEPLOYMENTS)
    return directory / "project"


@pytest.fixture
def project(template_project, tmp_path):
    return shutil.copytree(template_project, tmp_path / "project")


@pytest.fixture
def add_visits(project, tmp_path):
    def sync_visits(visits):
        with patch("os.fsync"):
            card = create_synthetic_card(tmp_path / "swamp", Boot("swamp", "b1"), visits)
        run_sync(project, card)

    return sync_visits


@pytest.fixture
def client(project):
    with open_review_client(project) as client:
        yield client


@pytest.fixture
def server(client):
    server = make_server("127.0.0.1", 0, client.http.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture(scope="session")
def clip_card(tmp_path_factory):
    """An MPEG-4 Part 2 clip, which browsers cannot decode, and an H.264 one. Tracks start late."""
    directory = tmp_path_factory.mktemp("clips")
    frames = list(render.render_frames([render.Walk("Fredy", 1, 2, (200, 150), (330, 160), 120)]))
    for name, codec in (("a.mp4", "mpeg4"), ("b.mp4", "libx264")):
        write_video(directory / name, frames, codec=codec)
    run_cli("run", directory, "--card", directory / "card", "--keep-unknown", "--jobs", 1)
    return directory / "card"


@pytest.fixture(scope="module")
def browser():
    path = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    )
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, server):
    url, errors = f"http://127.0.0.1:{server.port}/", []
    context = browser.new_context(base_url=url, viewport={"width": 1366, "height": 650})
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda log: "Security" in log.text and errors.append(log.text))
    page.on("request", lambda sent: sent.url.startswith((url, "data:")) or errors.append(sent.url))
    yield page
    context.close()
    assert errors == []
