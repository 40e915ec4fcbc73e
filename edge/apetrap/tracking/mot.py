"""MOTChallenge text output, in which frame numbers and pixel coordinates start at 1."""

from collections.abc import Iterator, Sequence

from apetrap.tracking.target import Target


def format_mot_lines(frame_index: int, targets: Sequence[Target]) -> Iterator[str]:
    for target in sorted(targets, key=lambda target: target.id):
        if not target.is_obscured:
            box_fields = ",".join(f"{value:.2f}" for value in target.box.add_offset(1, 1))
            yield f"{frame_index + 1},{target.id},{box_fields},1,-1,-1,-1\n"
