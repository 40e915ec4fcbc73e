"""The fraction of frames searched for faces in scenes without apes."""

import click

from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap_export.evaluate.detection import measure_search_rate
from benchmarks import DATA
from synthetic import weather

_WARM_UP_S_BY_CLIP = {
    "no_apes/forest.mp4": 3,
    "no_apes/rocks.mp4": 3,
    "tiny/infrared_exposure_swing.AVI": 10,
    "tiny/infrared_mist.avi": 10,
    "tiny/leaf_at_lens.AVI": 10,
    "tiny/sunlit_trunk.AVI": 10,
}


@click.command(help=__doc__)
def main() -> None:
    for clip, start_s in _WARM_UP_S_BY_CLIP.items():
        rate = measure_search_rate(VideoReader(DATA / "clips" / clip), start_s)
        print(f"real, from {start_s:2} s: {clip:<33} {rate.searched_fraction:.1%}")
    scenes = [read_image(DATA / f"scenes/empty/{number:02d}.jpg") for number in (1, 2, 5)]
    for name in weather.EFFECTS:
        rates = [
            measure_search_rate(weather.render_frames(scene, name), end_s=weather.APE_ENTRY_S)
            for scene in scenes
        ]
        fractions = ", ".join(f"{rate.searched_fraction:.1%}" for rate in rates)
        track_counts = [rate.ape_track_count for rate in rates]
        print(f"rendered: {name:<12} {fractions}; tracks of the one ape: {track_counts}")


if __name__ == "__main__":
    main()
