"""How long an optimizer searches. The names, and about the sizes, are those of MIPROv2."""

from typing import Literal

Effort = Literal["light", "medium", "heavy"]
SEARCH_CALLS: dict[Effort, int] = {"light": 700, "medium": 2200, "heavy": 7000}
