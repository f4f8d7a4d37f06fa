"""The `manual` sprayer, which prompts the operator."""

from typing import Literal

from rainrig_core import Bench, Burst, DeviceFault, Sprayer

_AMOUNTS = ("a little", "some", "plenty of")


class ManualSprayer(Sprayer):
    """Asks you to spray the glass, or to put mud on it, before each batch of shots."""

    manual = True

    def __init__(self, *, medium: Literal["water", "mud"] = "water") -> None:
        self._action = (
            "Spray {} water on the glass" if medium == "water" else "Flick {} mud on the glass"
        )

    def attach(self, bench: Bench) -> None:
        self._ask = bench.ask

    def spray(self, burst: Burst) -> None:
        if burst.pressure == 0:
            return
        amount = _AMOUNTS[min(int(burst.pressure * len(_AMOUNTS)), len(_AMOUNTS) - 1)]
        if not self._ask(f"{self._action.format(amount)}, and step out of the light."):
            raise DeviceFault("The `manual` sprayer needs a person. Run this in a terminal.")

    def stop(self) -> None:
        """Do nothing: manual spraying has ended when `spray` returns."""
