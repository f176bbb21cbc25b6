"""What a comparison must show to fail."""

from dataclasses import dataclass

from tausweep.errors import UsageError


@dataclass(frozen=True)
class Gate:
    """Each is the flag of that name."""

    margin: float = 0.0
    max_cost_rise: float | None = None
    max_latency_rise: float | None = None
    detect: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.margin < 1:
            raise UsageError(
                f"--margin is a fraction below 1, such as 0.02, and not {self.margin:g}."
            )
        if self.detect is not None and not self.margin < self.detect < 1:
            raise UsageError(
                f"--detect is a fall in pass^1 between the margin ({self.margin:g}) and 1, such as "
                f"0.10 for ten points, and not {self.detect:g}."
            )
        for name, limit in (("cost", self.max_cost_rise), ("latency", self.max_latency_rise)):
            if limit is not None and not 0 <= limit < 10:
                raise UsageError(
                    f"--max-{name}-rise is a fraction from 0 to below 10, such as 0.25 for a rise "
                    f"of 25%, and not {limit:g}."
                )
