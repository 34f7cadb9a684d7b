"""Dealing whole patients to roles, so that every role gets its share of every class."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from octkeras.data.groups import connect


@dataclass(frozen=True, eq=False)
class _Unit:
    """Rows that cannot be parted: a patient, with any others who hold copies of their scans."""

    rows: np.ndarray
    name: str
    patients: int
    classes: frozenset[str]


def assign_patients(table: pd.DataFrame, shares: Mapping[str, float], seed: int) -> pd.Series:
    """Give each row a role, keeping patients whole and copies together.

    Each role gets its share of the patients, to rounding, and as near to that share of each class
    as whole patients allow. The result does not depend on the order of the rows.

    Args:
        table: Rows with `label`, `patient` and, once loaded, `copy_group`.
        shares: The relative size of each role. A role whose share is 0 gets nobody.
    """
    shares = {role: share for role, share in shares.items() if share > 0}
    units = _units(table)
    spread = Counter(label for unit in units for label in unit.classes)

    def stratum(unit: _Unit) -> tuple[int, str]:
        return min((spread[label], label) for label in unit.classes)  # its rarest class

    def lot(unit: _Unit) -> bytes:
        return hashlib.sha256(f"{seed} {unit.name!a}".encode()).digest()

    # Units of several patients go first, so that single ones can even out the counts after them.
    hands = _deal(sorted(units, key=lambda u: (-u.patients, stratum(u), lot(u))), shares)
    for role in hands:
        for label in sorted(spread):
            _trade_for(label, role, hands)

    roles = np.empty(len(table), object)
    for role, hand in hands.items():
        for unit in hand:
            roles[unit.rows] = role
    return pd.Series(roles, index=table.index, dtype=str)


def inseparable(table: pd.DataFrame) -> np.ndarray:
    """Number the groups of rows that a patient or a copied scan ties together."""
    names = [name for name in ("patient", "copy_group") if name in table]
    return connect(*(pd.factorize(table[name])[0] for name in names))


def _units(table: pd.DataFrame) -> list[_Unit]:
    patients = table["patient"].to_numpy()
    labels = (table["label"] + table.get("source", "")).to_numpy()  # so each source is shared too
    return [
        _Unit(rows, min(patients[rows]), len(set(patients[rows])), frozenset(labels[rows]))
        for rows in table.groupby(inseparable(table)).indices.values()
    ]


def _deal(units: list[_Unit], shares: Mapping[str, float]) -> dict[str, list[_Unit]]:
    """Hand each unit to the role furthest behind its quota, which shares every stratum fairly."""
    total = sum(unit.patients for unit in units)
    quotas = _apportion(total, shares)
    hands: dict[str, list[_Unit]] = {role: [] for role in shares}
    held = dict.fromkeys(shares, 0)
    for unit in units:
        dealt = sum(held.values()) + unit.patients
        role = max(shares, key=lambda role: quotas[role] * dealt - held[role] * total)
        hands[role].append(unit)
        held[role] += unit.patients
    return hands


def _apportion(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Round shares to whole numbers that add up, by largest remainder."""
    exact = {role: total * share / sum(shares.values()) for role, share in shares.items()}
    quotas = {role: int(count) for role, count in exact.items()}
    for role in sorted(exact, key=lambda r: quotas[r] - exact[r])[: total - sum(quotas.values())]:
        quotas[role] += 1
    return quotas


def _trade_for(label: str, role: str, hands: dict[str, list[_Unit]]) -> None:
    """If `role` has nobody with `label`, swap two units that their roles can do without."""
    hand = hands[role]
    if any(label in unit.classes for unit in hand):
        return
    spare = _kinds(hand)
    for donor in sorted(hands.values(), key=len, reverse=True):
        for wanted, given in product(_kinds(donor), spare):
            if (
                label in wanted.classes
                and wanted.patients == given.patients
                and _can_swap(donor, wanted, given)
                and _can_swap(hand, given, wanted)
            ):
                hand[hand.index(given)], donor[donor.index(wanted)] = wanted, given
                return


def _kinds(hand: list[_Unit]) -> list[_Unit]:
    """One unit of each size and set of classes: for a swap, any other is as good."""
    return list({(unit.patients, unit.classes): unit for unit in hand}.values())


def _can_swap(hand: list[_Unit], leaving: _Unit, coming: _Unit) -> bool:
    others = (unit.classes for unit in hand if unit is not leaving)
    return leaving.classes <= coming.classes.union(*others)
