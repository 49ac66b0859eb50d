"""Every choice that shapes a run. With the same pairs, the same recipe gives the same model."""

from dataclasses import dataclass

MAX_TOKENS = 512  # the length of the position table, and so of a sentence


class TrainingError(Exception):
    """A run cannot start or go on. The message is one line, and says what to change."""


@dataclass(frozen=True)
class Recipe:
    """The defaults are the base model of "Attention Is All You Need".

    A value of None is chosen from the corpus's size.
    """

    d_model: int = 512
    layers: int = 6
    heads: int = 8
    d_ff: int = 2048
    vocab_size: int | None = None

    passes: int = 30
    steps: int | None = None
    batch_tokens: int = 4096
    learning_rate: float = 5e-4
    warmup_steps: int | None = None
    dropout: float = 0.1
    label_smoothing: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.d_model % self.heads:
            raise TrainingError(
                f"--heads is {self.heads}, but must divide --d-model, {self.d_model}"
            )

    def total_steps(self, batches: int) -> int:
        """`batches` is the count in one epoch. A tiny corpus gets at least 200 steps."""
        return self.steps or min(max(self.passes * batches, 200), 100_000)

    def rate(self, step: int, steps: int) -> float:
        """Rises linearly during the warm-up, then falls linearly. Steps count from 1."""
        warmup = self.warmup_steps or min(steps // 5 + 1, 4000)
        falling = (steps + 1 - step) / max(steps + 1 - warmup, 1)
        return self.learning_rate * (step / warmup if step < warmup else falling)


SIZES = {
    "base": Recipe(),
    "small": Recipe(
        d_model=256, layers=3, heads=4, d_ff=512, passes=12, batch_tokens=2048, learning_rate=2e-3
    ),
}
