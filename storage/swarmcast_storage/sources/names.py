"""The names under which incoming series and variables are stored."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc


def apply_renames(rows: pa.Table, renames: Mapping[str, str]) -> pa.Table:
    """Rename series and variables. The keys of `renames` match regardless of case."""
    new_names = {_normalize_name(old_name): new_name for old_name, new_name in renames.items()}
    for column in ("series", "variable") if new_names else ():
        names = pc.unique(rows[column]).to_pylist()
        replacements = {name: new_names[key] for name in names if (key := _normalize_name(name)) in new_names}
        rows = _replace_names(rows, column, replacements)
    return rows


def match_known_names(rows: pa.Table, column: str, known_names: list[str]) -> pa.Table:
    """Replace names in `column` that differ from one of `known_names` only in case or spacing.

    Appends the remaining new names to `known_names`.
    """
    names = set(pc.unique(rows[column]).to_pylist())
    if not (new_names := names.difference(known_names)):
        return rows
    absent_names = {_normalize_name(name): name for name in known_names if name not in names}
    replacements = {
        name: absent_names.pop(key)
        for name in sorted(new_names)
        if (key := _normalize_name(name)) in absent_names
    }
    known_names += new_names - replacements.keys()
    return _replace_names(rows, column, replacements)


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())


def _replace_names(rows: pa.Table, column: str, replacements: Mapping[str, str]) -> pa.Table:
    if not replacements:
        return rows
    old_names = pc.unique(rows[column])
    new_names = pa.array([replacements.get(name, name) for name in old_names.to_pylist()], pa.string())
    values = new_names.take(pc.index_in(rows[column], old_names))
    return rows.set_column(rows.schema.names.index(column), column, values)
