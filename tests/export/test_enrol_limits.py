"""Size limits on enrolment tables."""

import pytest

from limits_support import create_1_gb_sparse_file, run_with_memory_limit


def test_enrol_rejects_table_over_byte_limit(tmp_path):
    table = create_1_gb_sparse_file(tmp_path / "table.csv")
    assert "100 MB" in run_with_memory_limit("enrol", table, "--out", tmp_path / "bundle")


@pytest.mark.parametrize(
    ("row_count", "name_count", "limit"), [(60_001, 9, "60,000"), (2001, 2001, "2,000")]
)
def test_enrol_rejects_too_many_photos_or_individuals(tmp_path, row_count, name_count, limit):
    rows = "".join(f"{index}.jpg,ape{index % name_count}\n" for index in range(row_count))
    (table := tmp_path / "table.csv").write_text("path,individual\n" + rows)
    assert limit in run_with_memory_limit("enrol", table, "--out", tmp_path / "bundle")
