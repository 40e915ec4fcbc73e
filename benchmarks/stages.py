"""CPU time of the body tracker and the recogniser, each compared with a baseline."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.faces.face import Crop
from apetrap.faces.sample import FaceSample
from apetrap.identity.bundle import read_bundle
from apetrap.identity.gallery import WhitenedGallery
from apetrap.identity.scores import normalise_rows
from apetrap.inference import OnnxModel
from apetrap.settings import MotionSettings
from apetrap.sources.frame import Frame
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap.tracking.tracker import BodyTracker
from benchmarks import DATA
from benchmarks.timing import measure_cpu_s


def run_body_tracker(images: Sequence[Image]) -> None:
    tracker = BodyTracker(MotionSettings())
    for index, image in enumerate(images):
        tracker.update_targets(Frame(index, index / 10, image.view))


def run_mog2_with_bytetrack(images: Sequence[Image]) -> None:
    from supervision import Detections
    from trackers import ByteTrackTracker

    subtractor, tracker = cv2.createBackgroundSubtractorMOG2(), ByteTrackTracker()
    kernel = np.ones((3, 3), np.uint8)
    for image in images:
        is_foreground = subtractor.apply(cv2.resize(image, None, fx=0.5, fy=0.5)) == 255
        mask = cv2.morphologyEx(is_foreground.astype(np.uint8), cv2.MORPH_OPEN, kernel)
        blobs = cv2.connectedComponentsWithStats(mask)[2][1:]
        blobs = blobs[blobs[:, 4] > 50].astype(float)
        corners = np.hstack([blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]])
        tracker.update(Detections(corners, confidence=np.ones(len(blobs))))


def benchmark_tracking() -> None:
    images = [frame.image for frame in VideoReader(DATA / "pets09/s2l1.avi")]
    cpu_s = measure_cpu_s(lambda: run_body_tracker(images), 2)
    print(f"PETS, per frame: {1000 * cpu_s / len(images):.2f} ms")
    if not find_spec("trackers"):
        print("  trackers is not installed")
        return
    cpu_s = measure_cpu_s(lambda: run_mog2_with_bytetrack(images), 2)
    print(f"  MOG2 with ByteTrack at half size: {1000 * cpu_s / len(images):.2f} ms")


def benchmark_identification(bundle_path: Path) -> None:
    recogniser = read_bundle(bundle_path).recogniser
    crops = [Crop.from_image(read_image(path)) for path in sorted(DATA.glob("ctai/faces/*"))[:10]]
    cpu_s = measure_cpu_s(lambda: recogniser.identify_samples([*map(FaceSample.from_crop, crops)]))
    print(f"a track of 10 crops: {cpu_s:.2f} s")
    embeddings = normalise_rows(np.random.default_rng(0).standard_normal((30_000, 256), np.float32))
    gallery = WhitenedGallery(embeddings, np.arange(30_000) % 500, embeddings[:256])
    cpu_s = measure_cpu_s(lambda: gallery.score_embeddings(embeddings[:10], np.ones(10)))
    print(f"  matching 500 individuals of 60 faces: {1000 * cpu_s:.0f} ms")
    if not find_spec("timm"):
        print("  timm is not installed")
        return
    import timm

    from apetrap_export.train.onnx_export import trace_network

    image = np.zeros((3, 224, 224), np.float32)
    network = timm.create_model("swin_tiny_patch4_window7_224")
    model = OnnxModel(trace_network(network, image).SerializeToString())
    cpu_s = measure_cpu_s(lambda: [model(image[None]) for _ in crops], 2)
    print(f"  Swin-T at 224 px: {cpu_s:.2f} s")
