from datetime import time

import click
import cv2

from apetrap.settings import PowerSettings, Settings
from apetrap.sources.images import read_image
from apetrap.trap.diagnostics import REFERENCE_IMAGE_PATH
from apetrap.trap.performance import (
    BOARD_POWERS,
    StageTimings,
    estimate_daily_wh,
    estimate_shortest_visit_s,
    measure_stages,
)

# MobileNetV3 on one thread in ncnn's published benchmark, in the order of BOARD_POWERS.
MOBILENET_MS = (234, 72.8, 11.8)
DAYTIME = time(6), time(18)
MODES = {
    "always on": PowerSettings(),
    "12 h, halted at night": PowerSettings(active_hours=DAYTIME, alarm="pi5"),
    "12 h with a PIR": PowerSettings(active_hours=DAYTIME, alarm="pi5", pir_pin=22),
}


@click.command()
@click.argument("zero_factor", default=20.0)
def main(zero_factor: float) -> None:
    """Project `apetrap doctor`'s estimates to each board. Nothing here is measured on a Pi.

    ZERO_FACTOR is how many times slower than this machine a Zero 2 W is assumed to be.
    """
    cv2.setNumThreads(1)
    local = measure_stages(Settings(), read_image(REFERENCE_IMAGE_PATH))
    for board, mobilenet_ms in zip(BOARD_POWERS, MOBILENET_MS, strict=True):
        factor = zero_factor * mobilenet_ms / MOBILENET_MS[0]
        timings = StageTimings(*(factor * time_s for time_s in local))
        print(f"{board.name}, {factor:.1f} times slower: {timings.format_stages()}")
        print(f"  shortest visit: {estimate_shortest_visit_s(timings, Settings()):.1f} s")
        for mode, settings in MODES.items():
            daily_wh = estimate_daily_wh(timings, settings, board)
            print(f"  {mode}: {daily_wh:.0f} Wh per day, {1000 / daily_wh:.0f} days per kWh")


if __name__ == "__main__":
    main()
