"""PyBullet robots and worlds, and learning and certifying in them."""

from crl_shield.support.errors import require

require("sim", "pybullet", "PIL", "tqdm")
