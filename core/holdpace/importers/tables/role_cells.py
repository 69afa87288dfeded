"""A row's cells by their roles, such as `status` or `params`, with errors that name the cell."""

from holdpace.errors import HoldpaceError
from holdpace.importers.tables.grid import GridRow, InputTable
from holdpace.params import Params, params_from_text

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class RoleCells:
    """`roles` has the index of each role's column. A role that has none reads as an empty cell."""

    def __init__(self, table: InputTable, roles: dict[str, int]) -> None:
        self._table, self._roles = table, roles
        self._params: dict[str, Params] = {}

    def text(self, row: GridRow, role: str) -> str:
        index = self._roles.get(role)
        return "" if index is None else row.cells[index]

    def error(self, row: GridRow, role: str, cause: str) -> HoldpaceError:
        if role not in self._roles:
            return HoldpaceError(f"{self._table.location(row)}: the {role} {cause}")
        return self._table.cell_error(self._roles[role], self.text(row, role), cause)

    def params(self, row: GridRow) -> Params:
        """The params that the row lists in one cell. Rows that list the same share the result."""
        listed = self.text(row, "params")
        if listed not in self._params:
            try:
                self._params[listed] = params_from_text(listed)
            except (ValueError, RecursionError):
                raise self.error(row, "params", "is neither a JSON object nor name=value words") from None
        return self._params[listed]
