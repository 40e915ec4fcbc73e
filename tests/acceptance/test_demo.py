"""`demo`, and the examples in docs/api.md, which run on its output."""

import re

from support import ROOT, list_individuals, list_tracks, run_cli


def test_api_examples_run_on_demo_output(tmp_path, monkeypatch, capsys):
    directory = tmp_path / "demo"
    stderr = run_cli("demo", "--out", directory).stderr
    assert "rendered" in stderr
    assert list_individuals(directory / "card") == ["Fredy", "Victor", "Sumatra", None]
    assert f"review --project {directory / 'project'}" in stderr
    assert "has 4 tracks" in stderr
    assert "new or empty" in run_cli("demo", "--out", directory, exit_code=1).stderr

    monkeypatch.chdir(directory)
    for example in re.findall("```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL):
        exec(example, {})
    stdout = capsys.readouterr().out
    assert stdout.count(".jpg Fredy 0.9") + stdout.count(".jpg Fredy 1.0") == 2
    for track in list_tracks("card"):
        assert f"{track['start_s']} {track['end_s']} {track['individual'] or 'unknown'}" in stdout
    assert "Together: Fredy Sumatra Victor in a party of 3" in stdout
