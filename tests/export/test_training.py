"""Training for a few steps. Run with `-m training`; torch is imported only inside the tests."""

import cv2
import pytest

from apetrap.faces.detector import Detector
from apetrap.faces.face import Crop
from apetrap.identity.bundle import read_bundle
from apetrap.identity.embedder import Embedder
from apetrap_export.demo.render import FACES_DIRECTORY, render_foliage
from support import run_cli

pytestmark = pytest.mark.training


def test_resumed_training_reproduces_uninterrupted_weights(tmp_path):
    import torch

    from apetrap_export.train.loop import TrainingConfig, train_network

    def train_weights(checkpoint_name, interrupt_step=None):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1))

        def compute_loss(step, rng):
            if step == interrupt_step:
                raise KeyboardInterrupt
            return (network(torch.tensor(rng.random((8, 4))).float()) - 1).square().mean()

        groups = [{"params": list(network.parameters()), "lr": 0.01}]
        config = TrainingConfig(120, 8, 1, tmp_path / checkpoint_name)
        train_network(network, groups, compute_loss, config, "")
        return network[1].weight

    with pytest.raises(KeyboardInterrupt):
        train_weights("resumed", interrupt_step=70)
    # Step 10 precedes the checkpoint, so it must not run again.
    assert torch.equal(train_weights("resumed", interrupt_step=10), train_weights("uninterrupted"))


def test_bundle_contains_fine_tuned_embedder(photos, fredy_clip, tmp_path):
    model_path, bundle_path = tmp_path / "embedder.onnx", tmp_path / "site.bundle"
    run_cli("train", "embedder", photos, "--out", model_path, "--steps", 2, "--batch-size", 2)
    run_cli("enrol", photos, "--embedder", model_path, "--out", bundle_path)
    assert len(list(tmp_path.glob("*.checkpoint"))) == 2
    assert read_bundle(bundle_path).embedder.model_bytes == model_path.read_bytes()
    model_path.unlink()
    result = run_cli("run", fredy_clip, "--bundle", bundle_path, "--card", tmp_path / "c", "--json")
    assert [track["individual"] for track in result.json_lines] == ["Fredy"]


def test_export_preserves_updates_smaller_than_int8_step(tmp_path):
    from apetrap_export.train.embedder_io import load_from_onnx, save_embedder
    from apetrap_export.train.onnx_export import MATMUL_STEP_COUNT

    embedder, parameter_name = Embedder(), "blocks.11.mlp.fc1.weight"
    network = load_from_onnx(embedder.model_bytes)
    weights = network.get_parameter(parameter_name).data
    original_weights = weights.clone()
    step = weights.abs().amax(1, keepdim=True) / MATMUL_STEP_COUNT
    weights += 0.2 * step * (weights.abs() < step * (MATMUL_STEP_COUNT - 1))
    crop = Crop.from_image(cv2.imread(str(FACES_DIRECTORY / "Fredy-clip.jpg")))
    save_embedder(network, embedder.metadata, [crop], tmp_path / "embedder.onnx")
    saved_network = load_from_onnx((tmp_path / "embedder.onnx").read_bytes())
    updates = saved_network.get_parameter(parameter_name).data - original_weights
    assert (updates / step).mean().item() == pytest.approx(0.2, abs=0.01)


def test_trained_detector_scores_face_above_foliage(photos, tmp_path):
    header = "path,individual,right_eye_x,right_eye_y,left_eye_x,left_eye_y,mouth_x,mouth_y"
    rows = [f"{path},,60,59,100,59,80,128" for path in sorted(FACES_DIRECTORY.iterdir())]
    (tmp_path / "faces.csv").write_text("\n".join([header, *rows]))
    cv2.imwrite(str(tmp_path / "scene.png"), render_foliage((400, 300), 0))
    command = ["train", "detector", tmp_path / "faces.csv", "--scenes", tmp_path / "scene.png"]
    command += ["--out", tmp_path / "weights", "--verifier-examples", 200, "--batch-size", 4]
    assert run_cli(*command, "--steps", 4).stderr.count("with export error") == 2
    verifier = Detector(tmp_path / "weights").verifier
    ((_, face),) = Detector().detect_crops(cv2.imread(str(photos / "Fredy/1.jpg")))
    foliage = Crop.from_image(render_foliage((99, 99), 1))
    assert verifier.compute_log_odds(face) > verifier.compute_log_odds(foliage)
    assert "created with different" in run_cli(*command, "--steps", 5, exit_code=1).stderr


def test_train_refuses_to_replace_foreign_file(photos, tmp_path):
    (path := tmp_path / "notes.onnx").write_text("notes")
    assert "notes.onnx" in run_cli("train", "embedder", photos, "--out", path, exit_code=1).stderr
    assert path.read_text() == "notes"
