"""Reading the assignment of judges to groups."""

from collections.abc import Collection, Iterator

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.headings import find_role_column
from poe_cvx.files.directories import find_file
from poe_cvx.files.headers import find_header
from poe_cvx.files.raw_tables import open_raw_table
from poe_cvx.files.tables import Table, parse_table


def read_groups(data: Dataset, by: str = "group", only: Collection[str] = ()) -> dict[str, str]:
    """Read each judge's group from judges.csv in the data directory, or else from the comparison files.

    Parameters
    ----------
    data : Dataset
        The result of `load_data`.
    by : str, default="group"
        The column that holds the group. Group names are case-insensitive.
    only : collection of str, optional
        The groups to include; by default, all.

    Returns
    -------
    dict of str to str
        The group of each judge, by name. A judge whose cell is empty is omitted.

    Raises
    ------
    InputError
        If no judge has a value in column `by`, a judge is in two groups, or `only` has an unknown group.
    """
    column = by.strip().lower()
    groups: dict[str, str] = {}
    canonical_names: dict[str, str] = {}  # the first spelling of each case-folded group name
    for table in _iter_group_tables(data, column):
        judges = table.get_text_column(find_role_column("judge", table.header) or 0, optional=True)
        for row, (judge, cell) in enumerate(zip(judges, table.get_text_column(column, optional=True), strict=True)):
            group = canonical_names.setdefault(cell.casefold(), cell)
            if judge and group and groups.setdefault(judge, group) != group:
                conflict = f"{quote_for_message(groups[judge])} and {quote_for_message(group)}"
                raise table.make_row_error(
                    row, f"judge {quote_for_message(judge)} is in both {conflict}; give each judge one group"
                )
        if groups and table.path not in data.files:
            break
    if not groups:
        raise InputError(
            f"no judge has a value in column {quote_for_message(by)}; add judges.csv to the data directory, "
            f"with the columns judge,{by}"
        )
    requested_groups = {name.casefold() for name in only}
    if unknown_groups := [name for name in only if name.casefold() not in canonical_names]:
        choices = ", ".join(map(quote_for_message, sorted(set(groups.values()))[:10]))
        raise InputError(f"there is no group {quote_for_message(unknown_groups[0])}; choose from {choices}")
    return {
        judge: group for judge, group in groups.items() if not requested_groups or group.casefold() in requested_groups
    }


def _iter_group_tables(data: Dataset, column: str) -> Iterator[Table]:
    """Yield the tables that have both a judge column and `column`, judges.csv first."""
    judges_path = data.sources.data_directory and find_file(data.sources.data_directory, "judges.csv")
    for path in filter(None, [judges_path, *data.files]):
        raw_table = open_raw_table(path).blank_unquoted_na()
        header = find_header(raw_table, lambda row: find_role_column("judge", row) is not None and len(row) > 1)
        if header and column in (table := parse_table(raw_table, header)):
            yield table
