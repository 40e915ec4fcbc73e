"""Constant-velocity Kalman filter with variable time steps."""

import math


class KalmanFilter2D:
    """Both axes have equal noise, so they share one 2 x 2 covariance, stored as three floats."""

    def __init__(
        self, x: float, y: float, time_s: float, position_std_px: float, velocity_std_px_s: float
    ) -> None:
        self.x, self.y, self.time_s = x, y, time_s
        self.velocity_x_px_s = self.velocity_y_px_s = self._covariance = 0.0
        self._position_variance = position_std_px**2
        self._velocity_variance = velocity_std_px_s**2

    @property
    def position_std_px(self) -> float:
        return math.sqrt(self._position_variance)

    def predict_state(self, time_s: float, process_noise_px_s: float) -> None:
        """`process_noise_px_s` is the standard deviation of the velocity change in one second."""
        step_s, self.time_s = time_s - self.time_s, time_s
        self.x += self.velocity_x_px_s * step_s
        self.y += self.velocity_y_px_s * step_s
        drift = process_noise_px_s**2 * step_s
        self._position_variance += (
            2 * self._covariance * step_s + (self._velocity_variance + drift / 3) * step_s**2
        )
        self._covariance += (self._velocity_variance + drift / 2) * step_s
        self._velocity_variance += drift

    def correct_state(self, x: float, y: float, measurement_noise_px: float) -> None:
        variance = self._position_variance + measurement_noise_px**2
        position_gain = self._position_variance / variance
        velocity_gain = self._covariance / variance
        residual_x, residual_y = x - self.x, y - self.y
        self.x += position_gain * residual_x
        self.y += position_gain * residual_y
        self.velocity_x_px_s += velocity_gain * residual_x
        self.velocity_y_px_s += velocity_gain * residual_y
        self._velocity_variance -= velocity_gain * self._covariance
        self._covariance *= 1 - position_gain
        self._position_variance *= 1 - position_gain

    def damp_velocity(self, factor: float) -> None:
        """Call after a missed measurement: an undetected animal has usually stopped."""
        self.velocity_x_px_s *= factor
        self.velocity_y_px_s *= factor
