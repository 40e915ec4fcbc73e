"""Load shedding, and the plug-in modules that it controls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from apetrap.boxes import Box
from apetrap.errors import InputError
from apetrap.sources.frame import Frame
from apetrap.tracking.target import Target

ESSENTIAL_VALUE = 100

_MAX_LOAD = 0.9
_RECOVERY_LOAD = 0.45
_LOAD_HALF_LIFE_S = 1.0
_SHED_DELAY_S = 1.0
_MIN_RECOVERY_DELAY_S = 3.0
_MAX_RECOVERY_DELAY_S = 60.0
# Stride and frame interval factors. Frames are skipped last: any may hold the only view of a face.
_REDUCED_FACTORS = (2, 1), (3, 1), (3, 2), (3, 4)


class Mark(NamedTuple):
    """A labelled box that a module adds to the annotated video."""

    label: str
    box: Box


class Module(Protocol):
    """The released plug-in interface; see docs/tracking.md."""

    value: int  # Priority from 0. The lowest is shed first, and ESSENTIAL_VALUE is never shed.

    def look(self, frame: Frame, targets: Sequence[Target]) -> Iterable[Mark]: ...


class ProcessingLevel(NamedTuple):
    modules: Sequence[Module]
    stride_factor: int = 1  # Multiplies each body's pixel stride.
    frame_interval_factor: int = 1  # Multiplies the shortest interval between processed frames.


class Supervisor:
    """Selects `level` from the measured load. Files report no load, so it never changes."""

    def __init__(self, modules: Iterable[Module]) -> None:
        modules = sorted(modules, key=lambda module: -module.value)
        essential = [module for module in modules if module.value >= ESSENTIAL_VALUE]
        counts = range(len(modules), len(essential) - 1, -1)
        self._levels = [ProcessingLevel(modules[:count]) for count in counts]
        self._levels += [ProcessingLevel(essential, *factors) for factors in _REDUCED_FACTORS]
        self._level_index, self.level = 0, self._levels[0]
        self._busy_s = self._elapsed_s = self._changed_s = 0.0
        self._previous_s: float | None = None
        self._recovery_delay_s, self._is_recovering = _MIN_RECOVERY_DELAY_S, False

    def run_modules(self, frame: Frame, targets: Sequence[Target]) -> list[Mark]:
        return [mark for module in self.level.modules for mark in module.look(frame, targets)]

    def adapt_level(self, time_s: float, busy_s: float) -> None:
        """Record that the frame at `time_s` took `busy_s`, and set `level` for the next."""
        if self._previous_s is None:
            self._previous_s = self._changed_s = time_s
            return
        step_s, self._previous_s = time_s - self._previous_s, time_s
        decay = 0.5 ** (step_s / _LOAD_HALF_LIFE_S)
        self._busy_s = decay * self._busy_s + busy_s
        self._elapsed_s = decay * self._elapsed_s + step_s
        load, stable_s = self._busy_s / self._elapsed_s, time_s - self._changed_s
        can_shed = stable_s >= _SHED_DELAY_S and self._level_index < len(self._levels) - 1
        if load > _MAX_LOAD and can_shed:
            # Exponential backoff if the restored work overloads again immediately.
            if self._is_recovering and stable_s < _MIN_RECOVERY_DELAY_S:
                self._recovery_delay_s = min(2 * self._recovery_delay_s, _MAX_RECOVERY_DELAY_S)
            else:
                self._recovery_delay_s = _MIN_RECOVERY_DELAY_S
            self._change_level(+1, time_s)
        elif load < _RECOVERY_LOAD and stable_s >= self._recovery_delay_s and self._level_index:
            if self._is_recovering:
                self._recovery_delay_s = _MIN_RECOVERY_DELAY_S
            self._change_level(-1, time_s)

    def _change_level(self, step: int, time_s: float) -> None:
        self._level_index += step
        self.level = self._levels[self._level_index]
        self._changed_s, self._is_recovering = time_s, step < 0
        self._busy_s = self._elapsed_s = 0.0


def load_modules(names: Sequence[str]) -> list[Module]:
    """Instantiate modules from entry points only, so that a settings file cannot run other code."""
    if not names:
        return []
    from importlib.metadata import entry_points

    installed = entry_points(group="apetrap.modules")
    for name in set(names) - installed.names:
        choices = ", ".join(sorted(installed.names))
        raise InputError(f"modules: '{name}' is not installed; the choices are: {choices}")
    return [installed[name].load()() for name in names]
