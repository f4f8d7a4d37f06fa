"""SCPI command templates, which may use {channel}, {volts}, {amps} and {seconds}."""

from typing import Self

from pydantic import Field, model_validator

from rainrig_core import Settings


class SupplyProfile(Settings):
    identity: str
    """A substring of the reply to `*IDN?`."""
    set_volts: str
    set_amps: str
    on: str
    off: str
    ask_state: str
    ask_volts: str
    ask_amps: str
    state_bit: int | None = Field(None, ge=0)
    """If the state is a hex word: channel 1's bit, with the other channels after it."""
    state_is_byte: bool = False
    """Whether the state is one raw byte instead of a hex word."""
    arm_timer: tuple[str, ...] = ()
    """Makes the supply turn itself off {seconds} after `on`."""
    disarm_timer: tuple[str, ...] = ()
    ask_timer: dict[str, str] = Field(default_factory=dict)
    """Queries that verify `arm_timer`, each with a regular expression for its whole reply."""
    terminator: str = "\n"
    """What ends a command and a reply. If it is empty, a pause does."""
    pause_s: float = Field(0, ge=0, le=1)
    """The delay after each command."""

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        templates = [value for _, value in self if isinstance(value, str)]
        templates += [*self.ask_timer, *self.ask_timer.values()]
        for command in (*templates, *self.arm_timer, *self.disarm_timer):
            try:
                command.format(channel=1, volts=1.0, amps=1.0, seconds=1)
            except LookupError, AttributeError, ValueError:
                raise ValueError(
                    f"'{command}' may use only channel, volts, amps, seconds"
                ) from None
        if self.state_is_byte and self.state_bit is None:
            raise ValueError("`state_is_byte` requires `state_bit`")
        if not self.terminator and not self.pause_s:
            raise ValueError("with an empty `terminator`, only `pause_s` can separate commands")
        return self


SUPPLY_PROFILES = {
    "rigol_dp832": SupplyProfile(
        identity="DP83",
        set_volts=":SOUR{channel}:VOLT {volts}",
        set_amps=":SOUR{channel}:CURR {amps}",
        on=":OUTP CH{channel},ON",
        off=":OUTP CH{channel},OFF",
        ask_state=":OUTP? CH{channel}",
        ask_volts=":SOUR{channel}:VOLT?",
        ask_amps=":SOUR{channel}:CURR?",
        # The timer belongs to the selected channel, and can't be edited while it runs.
        disarm_timer=(":INST:NSEL {channel}", ":TIMEr:STATe OFF"),
        arm_timer=(
            ":TIMEr:GROUPs 1",
            ":TIMEr:CYCLEs N,1",
            ":TIMEr:ENDState OFF",
            ":TIMEr:PARAmeter 0,{volts},{amps},{seconds}",
            ":TIMEr:STATe ON",
        ),
        ask_timer={
            ":TIMEr:GROUPs?": "1",
            ":TIMEr:CYCLEs?": "N,1",
            ":TIMEr:ENDState?": "OFF",
            # A block header, then "index,volts,amps,seconds;".
            ":TIMEr:PARAmeter? 0,1": r".*,{seconds}(\.0*)?;?",
            ":TIMEr:STATe?": "ON|1",
        },
    ),
    # Its timer is not used: whether the output goes off when that ends is unconfirmed.
    "siglent_spd3303x": SupplyProfile(
        identity="SPD3303",
        set_volts="CH{channel}:VOLT {volts}",
        set_amps="CH{channel}:CURR {amps}",
        on="OUTP CH{channel},ON",
        off="OUTP CH{channel},OFF",
        ask_state="SYST:STAT?",
        ask_volts="CH{channel}:VOLT?",
        ask_amps="CH{channel}:CURR?",
        state_bit=4,
        pause_s=0.02,
    ),
    "keysight_e36312a": SupplyProfile(
        identity="E3631",
        set_volts="VOLT {volts},(@{channel})",
        set_amps="CURR {amps},(@{channel})",
        on="OUTP ON,(@{channel})",
        off="OUTP OFF,(@{channel})",
        ask_state="OUTP? (@{channel})",
        ask_volts="VOLT? (@{channel})",
        ask_amps="CURR? (@{channel})",
    ),
    "korad_ka3005p": SupplyProfile(
        identity="3005",
        set_volts="VSET{channel}:{volts:05.2f}",
        set_amps="ISET{channel}:{amps:.3f}",
        on="OUT1",
        off="OUT0",
        ask_state="STATUS?",
        ask_volts="VSET{channel}?",
        ask_amps="ISET{channel}?",
        state_bit=6,
        state_is_byte=True,
        terminator="",
        pause_s=0.08,
    ),
}
