"""What a data set holds, and the faults that would inflate a score measured on it."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

import pandas as pd

from octkeras.data.decoding import VolumeLabelError
from octkeras.data.entries import SPLITS, label_classes
from octkeras.data.loading import Identity, identify, progress
from octkeras.data.scans import ScanError

type FaultKind = Literal[
    "patient_in_two_splits", "scan_in_two_splits", "scan_under_two_labels", "unreadable", "volume"
]

_TITLES: dict[FaultKind, str] = {
    "patient_in_two_splits": "Patients in more than one split",
    "scan_in_two_splits": "Scans in more than one split",
    "scan_under_two_labels": "Scans under more than one label",
    "unreadable": "Unreadable files",
    "volume": "Volumes under a single label",
}
_EXAMPLES = 3
_ALL = "all"


@dataclass(frozen=True)
class Member:
    """A row of the data set, as a fault or a group of copies names it."""

    path: str
    frame: int
    label: str
    patient: str
    split: str


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    scans: tuple[Member, ...]


@dataclass(frozen=True)
class Copies:
    """Rows that show one scan. `identical` is false if they were re-saved or resized."""

    identical: bool
    scans: tuple[Member, ...]


@dataclass(frozen=True)
class Count:
    """The readable scans and the known patients of one split, or of "all"."""

    split: str
    scans: int
    patients: int
    scans_by_class: dict[str, int]
    patients_by_class: dict[str, int]


@dataclass(frozen=True)
class Audit:
    """The result of `octkeras.audit`. Copies within one split and label are not faults."""

    data: str
    counts: tuple[Count, ...]
    scans_by_patient: dict[str, int]
    scans_without_patient: int
    copies: tuple[Copies, ...]
    faults: tuple[Fault, ...]
    counts_by_source: dict[str, Count]

    def to_json(self) -> str:
        """Everything, with every file named."""
        return json.dumps(asdict(self), indent=2)

    def summary(self) -> str:
        """The counts, and a few examples of each kind of fault."""
        sections = ([self.data, *self._table()], self._remarks(), self._verdict())
        text = "\n\n".join("\n".join(lines) for lines in sections if lines)
        return text.encode(errors="backslashreplace").decode()  # a name need not be valid UTF-8

    def _table(self) -> list[str]:
        rows = [["scans (patients)", *self.counts[-1].scans_by_class, _ALL]]
        sources = {f"from {name}": count for name, count in self.counts_by_source.items()}
        for title, count in (sources | {count.split: count for count in self.counts}).items():
            scans = (*count.scans_by_class.values(), count.scans)
            patients = (*count.patients_by_class.values(), count.patients)
            cells = (
                f"{s:,} ({p:,})" if p else f"{s:,}" for s, p in zip(scans, patients, strict=True)
            )
            rows.append([title, *cells])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return [
            "  ".join([name.ljust(first), *map(str.rjust, row, widths, strict=False)])
            for name, *row in rows
        ]

    def _remarks(self) -> list[str]:
        lines = []
        if sizes := sorted(self.scans_by_patient.values()):
            median = sizes[len(sizes) // 2]
            lines.append(f"Scans a patient: {sizes[0]:,} to {sizes[-1]:,}, median {median:,}.")
        if self.scans_without_patient:
            lines.append(
                f"Scans with no patient: {self.scans_without_patient:,}. They cannot be checked "
                "for shared patients; give the ids in a CSV of path, label and patient."
            )
        ids = Counter(patient.partition(":")[2] for patient in self.scans_by_patient)
        if self.counts_by_source and (reused := sum(count > 1 for count in ids.values())):
            lines.append(f"Ids in more than one source, taken to be other people: {reused:,}.")
        if self.copies:
            identical = sum(group.identical for group in self.copies)
            lines.append(
                f"Groups of copies: {identical:,} identical, {len(self.copies) - identical:,} "
                "re-saved or resized. Splitting keeps each group on one side."
            )
        if shared := sum(len({s.patient for s in c.scans} - {""}) > 1 for c in self.copies):
            lines.append(f"Of those, under more than one patient id: {shared:,}.")
        return lines

    def _verdict(self) -> list[str]:
        lines = []
        for kind, title in _TITLES.items():
            if messages := [fault.message for fault in self.faults if fault.kind == kind]:
                lines += [f"{title}: {len(messages):,}", *(f"  {m}" for m in messages[:_EXAMPLES])]
                if len(messages) > _EXAMPLES:
                    lines.append(
                        f"  and {len(messages) - _EXAMPLES:,} more; the JSON form lists them all."
                    )
        return lines or ["No faults."]


def audit_table(listed: pd.DataFrame, name: str) -> Audit:
    """Decode every row of a listed data set, keeping 1 KiB of each, and look for faults."""
    identities: dict[int, Identity] = {}
    errors: dict[tuple[FaultKind, str], list[int]] = {}
    for row, result in enumerate(progress(listed, partial(Identity.of, stored=False))):
        if isinstance(result, ScanError):
            kind: FaultKind = "volume" if isinstance(result, VolumeLabelError) else "unreadable"
            errors.setdefault((kind, str(result)), []).append(row)
        else:
            identities[row] = result
    table = identify(listed, identities)
    known = table[table["patient"] != ""]
    members, copies = _members(table), _copies(table)
    everyone = _members(listed) if errors else members
    faults = (
        *_shared_patients(members),
        *_shared_scans(copies),
        *(Fault(*error, tuple(everyone[row] for row in rows)) for error, rows in errors.items()),
    )
    scans_by_patient = known["patient"].value_counts().sort_index().to_dict()
    labels = sorted(set(table["label"]))
    parts = {split: table[table["split"] == split] for split in SPLITS}
    counts = [_count(split, rows, labels) for split, rows in parts.items() if len(rows)]
    by_source = {name: _count(_ALL, rows, labels) for name, rows in table.groupby("source") if name}
    return Audit(
        name,
        (*counts, _count(_ALL, table, labels)),
        scans_by_patient,
        len(table) - len(known),
        copies,
        faults,
        by_source,
    )


def _members(table: pd.DataFrame) -> list[Member]:
    columns = (table[name].tolist() for name in ("path", "frame", "label", "patient", "split"))
    return list(map(Member, *columns, strict=False))


def _count(split: str, rows: pd.DataFrame, labels: list[str]) -> Count:
    known = rows[rows["patient"] != ""]
    scans, patients = rows["label"].value_counts(), known.groupby("label")["patient"].nunique()
    by_class = ({c: int(counts.get(c, 0)) for c in labels} for counts in (scans, patients))
    return Count(split, len(rows), known["patient"].nunique(), *by_class)


def _copies(table: pd.DataFrame) -> tuple[Copies, ...]:
    copied = table[table.duplicated("copy_group", keep=False)]
    members, hashes = _members(copied), copied["hash"].to_numpy()
    return tuple(
        Copies(len(set(hashes[rows])) == 1, tuple(members[row] for row in rows))
        for rows in copied.groupby("copy_group").indices.values()
    )


def _shared_patients(members: list[Member]) -> Iterator[Fault]:
    by_patient: dict[str, list[Member]] = {}
    for member in members:
        by_patient.setdefault(member.patient, []).append(member)
    for patient, scans in sorted(by_patient.items()):
        splits = {scan.split for scan in scans}
        if patient and len(splits) > 1:
            names = " and ".join(split for split in SPLITS if split in splits)
            yield Fault("patient_in_two_splits", f"Patient {patient} is in {names}.", tuple(scans))


def _shared_scans(copies: tuple[Copies, ...]) -> Iterator[Fault]:
    kinds: dict[FaultKind, str] = {"scan_in_two_splits": "split", "scan_under_two_labels": "label"}
    for group in copies:
        for kind, column in kinds.items():
            sides = {getattr(scan, column): scan for scan in reversed(group.scans)}
            # A partial label agrees with each of its classes.
            if not set.intersection(*(set(label_classes(side)) for side in sides)):
                names = " and ".join(f"{_name(sides[side])} ({side})" for side in sorted(sides))
                how = "identical" if group.identical else "one scan, re-saved or resized"
                yield Fault(kind, f"{names} are {how}.", group.scans)


def _name(scan: Member) -> str:
    return f"{scan.path} frame {scan.frame}" if scan.frame else scan.path
