"""Size limits on deployment tables and track files."""

from apetrap.storage.card import Card
from camp_support import DEPLOYMENT_HEADER
from limits_support import create_1_gb_sparse_file, run_with_memory_limit


def test_deployments_rejects_too_many_rows(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text(DEPLOYMENT_HEADER + "\nridge,Hill,5,-7,2027-03-01,,UTC" * 5001)
    assert "5,000" in run_with_memory_limit("deployments", table, "--project", tmp_path / "project")


def test_sync_rejects_track_file_over_byte_limit(tmp_path):
    card = Card.open_or_create(tmp_path / "card")
    create_1_gb_sparse_file(card.get_source_directory("a") / "a-1.zip")
    assert "5 MB" in run_with_memory_limit(
        "sync", card.directory, "--project", tmp_path / "project"
    )
