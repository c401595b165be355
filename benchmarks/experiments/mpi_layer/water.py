"""For `gpaw python`: the ground state of a water molecule, in plane waves."""

from ase.build import molecule  # type: ignore[import-not-found]
from gpaw import GPAW, PW  # type: ignore[import-not-found]

water = molecule("H2O", vacuum=3.0)
water.calc = GPAW(mode=PW(400))
water.get_potential_energy()
