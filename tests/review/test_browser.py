"""The review page in Chromium."""

import re
import shutil
import subprocess
import sys
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from apetrap_camp.project import catalogue, media
from apetrap_camp.review.app import create_app
from camp_support import export_column, run_sync
from synthetic.cards import Visit

expect.set_options(timeout=60_000)


def wait_until_idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def open_page(page, url):
    page.goto(url)
    wait_until_idle(page)


def press_key(page, key):
    page.keyboard.press(key)
    wait_until_idle(page)


def click_text(page, text):
    page.get_by_text(text, exact=True).first.click()
    wait_until_idle(page)


def submit_field(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    press_key(page, "Enter")


def go_back(page, expected_heading):
    page.evaluate("history.back()")
    expect_heading(page, expected_heading)
    wait_until_idle(page)


def expect_heading(page, text):
    expect(page.locator("main h1").first).to_have_text(text)


def expect_last_change(page, text):
    expect(page.locator(".last-change")).to_have_text(text)


def dispatch_burst(page, text):
    """Send the keys without a delay, which a loaded machine could stretch past a burst's gap."""
    page.evaluate(
        """(text) => {
          for (const key of text) {
            const options = { key, shiftKey: key < "a", bubbles: true, cancelable: true };
            const target = document.activeElement;
            if (target.dispatchEvent(new KeyboardEvent("keydown", options))) target.value += key;
          }
        }""",
        text,
    )
    wait_until_idle(page)


def count_tracks_by_name(client):
    return {row["name"]: row["track_count"] for row in catalogue.list_summaries(client.project)}


def assert_fits_window(page, selector):
    for element in page.locator(selector).all():
        box = element.bounding_box()
        assert box["x"] + box["width"] <= 1366
        assert box["y"] + box["height"] <= 650
    assert page.evaluate("document.documentElement.scrollHeight") <= 650


def test_command_serves_the_page(project):
    command = [sys.executable, "-m", "apetrap", "review", "--project", project]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            assert b"Fredy" in urlopen(f"{url}proposals").read()
        finally:
            server.terminate()


def test_keys_review_a_queue(page, project):
    open_page(page, "/queue/names")
    for key, heading in (("x", "Fredy"), ("z", "Victor"), ("2", "Fredy"), ("s", "Fredy")):
        press_key(page, key)
        expect_heading(page, heading)
    expect(page.locator("#queue-length")).to_have_text("2 left")
    press_key(page, "n")
    page.keyboard.type("<b>Zoe & y")
    press_key(page, "Enter")
    expect(page.locator("#message h1")).to_have_text("A new individual?")
    press_key(page, "Enter")
    expect_heading(page, "End of the queue")
    go_back(page, "<b>Zoe & y")
    assert export_column(project, "individual")[:3] == ["<b>Zoe & y", "Fredy", "Fredy"]
    assert export_column(project, "machine_individual")[:3] == ["Fredy", "Victor", "Fredy"]


def test_typed_names_and_fast_keys_review_nothing_unseen(page, project):
    open_page(page, "/queue/names")
    for text in ("Fredy", "dylan", "Yao", "zoe"):
        dispatch_burst(page, text)
        expect(page.get_by_label("Name", exact=True)).to_have_value(text)
        expect_heading(page, "Victor")
        press_key(page, "Escape")
    dispatch_burst(page, "sy")
    expect_heading(page, "Fredy")
    assert set(export_column(project, "status")) == {"unreviewed"}


def test_keys_wait_for_the_faces_and_next_track_is_prefetched(page, project):
    held_routes = []
    page.route("**/crops/3*", lambda route: held_routes.append(route))
    with page.expect_request("**/crops/3*"):
        page.goto("/queue/names", wait_until="domcontentloaded")
    page.keyboard.press("y")
    page.unroute("**/crops/3*")
    wait_until_idle(page)
    assert set(export_column(project, "status")) == {"unreviewed"}
    # The next track must be complete within the key event. The letter A cancels the review.
    page.wait_for_function(
        """() => {
          const press = (key) => document.body.dispatchEvent(
            new KeyboardEvent("keydown", { key, bubbles: true }));
          press("y");
          const isShown = document.querySelector("h1").textContent === "Fredy"
            && [...document.querySelectorAll("main img")].every((image) => image.naturalWidth);
          press("a");
          document.activeElement.blur();
          return isShown;
        }""",
        polling=100,
    )


def test_bulk_confirmation_withdraws_unticked_names(page, project, add_visits):
    add_visits([Visit(200_000 + 10 * index, "Sumatra", 0.88) for index in range(50)])
    open_page(page, "/proposals")
    scores = page.get_by_role("region", name="Fredy").locator(".score")
    expect(scores).to_have_text(["99%", "90%", "60%"])
    assert_fits_window(page, ".tile, .references img")
    shown_count = page.get_by_role("checkbox").count()
    for key in ("ArrowRight", "ArrowRight", "Space", "y"):
        press_key(page, key)
    expect_last_change(page, re.compile(f"Named {shown_count - 1} tracks .*, and left out 1"))
    names = export_column(project, "individual")
    assert (names[0], names[2], names[6]) == ("Fredy", "", "Fredy")
    assert export_column(project, "status").count("confirmed") == shown_count - 1
    press_key(page, "y")
    # The unticked track returns under its second candidate, but not ticked.
    expect(page.get_by_role("region", name="Victor").get_by_role("checkbox")).not_to_be_checked()
    press_key(page, "y")
    expect_heading(page, "No proposals left")
    for _ in range(3):
        press_key(page, "z")
    assert export_column(project, "individual")[:3] == ["Fredy", "Victor", "Fredy"]


def test_event_is_confirmed_together_and_takes_additions(page, project):
    open_page(page, "/tracks/1")
    expect(page.locator(".event a")).to_have_text(["Victor", "Fredy"])
    submit_field(page, "Note", "Cut on the <left> ear")
    page.get_by_label("Party size").fill("7")
    submit_field(page, "Also seen", "Sumatra")
    press_key(page, "e")
    expect(page.get_by_role("checkbox")).to_have_count(3)
    press_key(page, "y")
    assert export_column(project, "status").count("confirmed") == 3
    open_page(page, "/tracks/2")
    expect(page.get_by_text("Added: Sumatra, a party of 7")).to_be_visible()
    click_text(page, "Remove")
    expect(page.get_by_text("Added: Sumatra")).to_have_count(0)
    open_page(page, "/tracks?status=with_note")
    page.locator(".tile a").click()
    expect(page.get_by_label("Note")).to_have_value("Cut on the <left> ear")


def test_ticks_survive_back_and_strays_stay_unticked(page, project, add_visits, client):
    add_visits([Visit(200_000 + 10 * index, None, 0.05, 1) for index in range(3)])
    client.post_form("/groups")
    open_page(page, "/groups")
    click_text(page, "6 tracks")
    group_url = page.url
    page.get_by_role("checkbox").nth(4).uncheck()
    page.locator(".tile a").nth(1).click()
    expect_heading(page, "unknown")
    wait_until_idle(page)
    press_key(page, "d")
    go_back(page, "Is this one animal?")
    expect(page.get_by_role("checkbox")).to_have_count(5)
    submit_field(page, "Name", "Victor")
    assert export_column(project, "individual")[3:] == [
        "Victor",
        "",
        "Victor",
        "",
        "Victor",
        "",
        "Victor",
    ]
    page.evaluate("sessionStorage.clear()")
    open_page(page, group_url)
    expect(page.get_by_role("checkbox")).not_to_be_checked()


def test_large_group_is_paged(page, add_visits, client):
    add_visits([Visit(200_000 + 10 * index, None, 0.05, 1) for index in range(127)])
    client.post_form("/groups")
    open_page(page, "/groups")
    click_text(page, "130 tracks")
    expect(page.get_by_text("These are 120 of 130 tracks")).to_be_visible()
    page.get_by_role("checkbox").first.uncheck()
    submit_field(page, "Name", "Victor")
    expect(page.get_by_role("checkbox")).to_have_count(11)
    expect(page.get_by_text("Name 10 ticked")).to_be_visible()


def test_separation_restores_tracks_and_family(page, add_visits, client):
    add_visits([Visit(200_000 + 10 * n, "Ama" if n < 14 else "Bea", 0.9) for n in range(21)])
    client.post_form(client.get_individual_url("Ama"), birth_year="1990", mother="Ancestor")
    client.post_form(client.get_individual_url("Sumatra"), mother="Ama")
    open_page(page, client.get_individual_url("Ama"))
    submit_field(page, "The same ape as", "Bea")
    expect_heading(page, "Bea")
    expect(page.get_by_label("Birth year")).to_have_value("1990")
    expect(page.get_by_label("Mother")).to_have_value("Ancestor")
    client.post_form("/review", track=[8, 9, 10], name="Bea")
    open_page(page, client.get_individual_url("Sumatra"))
    submit_field(page, "Birth year", "2010")
    click_text(page, "Individuals")
    click_text(page, "Bea")
    click_text(page, "Separate")
    expect_last_change(page, "Separated Ama (14 tracks) from Bea (7 tracks)")
    expect(page.get_by_label("Birth year")).to_have_value("")
    open_page(page, client.get_individual_url("Sumatra"))
    expect(page.get_by_label("Mother")).to_have_value("Ama")
    expect(page.get_by_label("Birth year")).to_have_value("2010")


def test_split_typo_question_and_refusal(page, client):
    open_page(page, client.get_individual_url("Fredy"))
    click_text(page, "tick its tracks")
    page.get_by_role("checkbox").first.check()
    submit_field(page, "Name", "Victro")
    click_text(page, "Use Victor")
    assert count_tracks_by_name(client) == {"Fredy": 1, "Sumatra": None, "Victor": 2}
    open_page(page, client.get_individual_url("Fredy"))
    submit_field(page, "Mother", "Fredy")
    expect(page.get_by_role("alert")).to_contain_text("own ancestor")
    press_key(page, "z")
    click_text(page, "Go back")
    submit_field(page, "Mother", "Perla")
    click_text(page, "Create Perla")
    expect_last_change(page, "Changed the mother of Fredy")
    assert count_tracks_by_name(client)["Victor"] == 2


def test_tabs_share_one_history(page, client, project):
    open_page(page, "/tracks/1")
    press_key(page, "y")
    other_tab = page.context.new_page()
    open_page(other_tab, client.get_individual_url("Victor"))
    submit_field(other_tab, "Name", "Vic")
    press_key(page, "z")
    expect_last_change(page, "Undone: Renamed Victor to Vic")
    assert export_column(project, "status")[0] == "confirmed"
    press_key(page, "r")
    click_text(page, "History")
    page.get_by_role("row").filter(has_text="Named 1 track Fredy").get_by_text("Revert").click()
    expect_last_change(page, "Reverted: Named 1 track Fredy")
    assert export_column(project, "individual")[1] == "Vic"
    assert export_column(project, "status")[0] == "unreviewed"


def test_five_candidates_fit_and_can_be_compared(page, client):
    for index, name in ((3, "Ama"), (4, "Bea")):
        client.review_track(index, name=name)
    with client.project.transaction():
        client.project.execute(
            "UPDATE results SET candidate_ids = '[1, 2, 3, 4, 5]', candidates = ?",
            [f"[{', '.join(['{"individual": "", "score": 0.2}'] * 5)}]"],
        )
    open_page(page, "/tracks/1?queue=names")
    expect(page.locator(".candidate")).to_have_count(5)
    assert_fits_window(page, "main :is(img, button, input):visible")
    for key in ("c", "c", "+", "l"):
        press_key(page, key)
    expect(page.locator("#viewer figcaption").last).to_have_text(
        page.locator(".candidate button").nth(1).inner_text()
    )
    expect(page.locator("#viewer img").first).to_have_css("scale", "1.25")
    expect(page.locator("#viewer img").first).to_have_attribute("src", re.compile("original"))


def test_damaged_track_shows_a_notice_and_can_be_skipped(page, client, project):
    file = client.project.fetch_one("SELECT * FROM files WHERE track = 3")
    with media.get_pack_path(client.project, file["pack"]).open("r+b") as pack:
        pack.seek(file["crop_start"] + 1000)
        pack.write(bytes(64))
    open_page(page, "/queue/names")
    press_key(page, "y")
    expect(page.get_by_role("alert")).to_contain_text("damaged")
    expect_last_change(page, "Named 1 track Victor")
    press_key(page, "s")
    expect(page.locator("main")).to_have_attribute("data-track", "1")
    open_page(page, "/proposals")
    expect(page.get_by_role("checkbox", name="Track 3")).not_to_be_checked()


def test_restart_and_missing_track_are_explained(page, server, client, project):
    open_page(page, "/tracks/99")
    expect(page.get_by_role("alert")).to_contain_text("no such page")
    open_page(page, "/queue/names")
    server.app = create_app(client.project)
    press_key(page, "y")
    expect(page.get_by_role("alert")).to_contain_text("restarted")
    expect_heading(page, "Victor")
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    wait_until_idle(page)
    press_key(page, "y")
    expect_last_change(page, "Named 1 track Victor")
    page.context.set_offline(True)
    press_key(page, "y")
    expect(page.locator("#message h1")).to_have_text("apetrap is not running")
    assert export_column(project, "status").count("confirmed") == 1


def test_map_timeline_and_filter_link_to_the_track_list(page, client):
    open_page(page, "/")
    expect(page.locator(".map title")).to_have_text(
        ["Hill: 7 tracks in 3 days", "Bai: 0 tracks in 9 days"]
    )
    page.locator(".map circle").first.click()
    expect_heading(page, "7 tracks")
    page.get_by_label("Status").select_option("unnamed")
    expect_heading(page, "4 tracks")
    assert page.url.endswith("/tracks?place=Hill&status=unnamed")
    open_page(page, client.get_individual_url("Victor"))
    expect(page.locator(".map title").first).to_have_text("Hill: 1 track in 3 days")
    page.locator(".timeline rect").click()
    expect_heading(page, "1 track")


def test_deployments_and_clocks_are_edited_and_undone(page, project):
    open_page(page, "/deployments")
    click_text(page, "Edit")
    submit_field(page, "Place", "Summit")
    page.get_by_label("Trap", exact=True).select_option("ridge")
    submit_field(page, "Shift by", "+1h")
    assert export_column(project, "time")[0].startswith("2027-03-01T01:01:40")
    assert set(export_column(project, "place")) == {"Summit"}
    page.evaluate("document.activeElement.blur()")
    for _ in range(2):
        press_key(page, "z")
    assert export_column(project, "time")[0].startswith("2027-03-01T00:01:40")
    assert set(export_column(project, "place")) == {"Hill"}


def test_clip_plays_from_the_track_with_its_box(page, client, project, clip_card):
    run_sync(project, clip_card)
    for track in client.project.fetch_all("SELECT id, start_s FROM tracks WHERE id > 7"):
        open_page(page, f"/tracks/{track['id']}")
        page.evaluate(
            """() => {
              window.boxes = [];
              const rectangle = document.querySelector(".context rect");
              new MutationObserver(() => boxes.push(rectangle.getBBox()))
                .observe(rectangle, { attributes: true });
            }"""
        )
        press_key(page, "v")
        video = page.locator("video")
        expect(video).to_have_js_property("ended", True)
        expect(video).to_have_js_property("videoWidth", 640)
        is_excerpt = video.get_attribute("src").endswith("excerpt")
        start_s = video.evaluate("video => video.played.start(0)") + is_excerpt * track["start_s"]
        assert start_s == pytest.approx(track["start_s"], abs=0.15)
        assert track["start_s"] >= 1
        centres_px = page.evaluate("boxes.filter(b => b.width).map(b => b.x + b.width / 2)")
        assert 170 < centres_px[0] < centres_px[-1] < 360
    assert track["id"] == 9


def test_replaced_clip_is_not_played(client, project, clip_card, tmp_path):
    run_sync(project, clip_card)
    other_path = shutil.copy(clip_card / "card.json", tmp_path / "a.mp4")
    with client.project.transaction():
        client.project.execute("UPDATE recordings SET clip = ? WHERE clip != ''", [str(other_path)])
    for endpoint in ("clip", "excerpt"):
        assert "is now another file" in client.http.get(f"/tracks/8/{endpoint}").text
