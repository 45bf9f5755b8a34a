"""Which tables a shield decides by, while learning, loads and leeway change them."""

import numpy as np

from crl_shield.robot.profile import Profile
from crl_shield.shield import leeway
from crl_shield.shield.barrier import TubeBarrier
from crl_shield.shield.tables import compile_tables, outline_of


class InForce:
    """A learning thread may `prepare`. Only `take_up` changes `tables`."""

    def __init__(self, profile: Profile, barrier: TubeBarrier) -> None:
        self._profile, self._outline = profile, outline_of(profile)
        self.learned = self.tables = compile_tables(barrier, profile, self._outline)
        self._taken, self._granted = self.learned, False

    def prepare(self, barrier: TubeBarrier) -> None:
        self.learned = compile_tables(barrier, self._profile, self._outline, self.tables.load)

    def take_up(self, load: np.ndarray, granted: bool) -> None:
        """The latest barrier with this load; if leeway is `granted`, without its online lessons."""
        learned = self.learned
        if learned is not self._taken or load is not self.tables.load or granted != self._granted:
            self._taken = self.tables = learned
            self._granted = granted
            if granted or load is not learned.load:
                barrier = leeway.unlearned(learned.barrier) if granted else learned.barrier
                tables = compile_tables(barrier, self._profile, self._outline, load)
                self.tables = tables._replace(barrier=learned.barrier)
