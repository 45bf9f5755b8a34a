import math

import numpy as np
import pytest

from crl_shield.safety import hazards
from crl_shield.safety.hazards import Kind, around, still


@pytest.mark.parametrize("place", range(hazards.COLUMNS + 4))
def test_a_nan_in_a_hazard_or_the_pose_is_an_error_and_never_a_clear_way(place):
    values = [*still(np.array([[0.5, 0.0]]), 0.0, Kind.OBSTACLE)[0], 0.0, 0.0, 0.0, 0.0]
    values[place] = math.nan
    with pytest.raises(ValueError, match="not a number"):
        around(np.array([values[: hazards.COLUMNS]]), *values[hazards.COLUMNS :], 2.0)
