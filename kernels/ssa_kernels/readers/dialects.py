"""The tools that simulate their own SBML otherwise than SBML says, and whose reading is wanted."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from ssa_kernels.errors import RequestError
from ssa_kernels.readers.messages import Warnings


class Tool(Enum):
    COPASI = "COPASI"
    GILLESPY2 = "GillesPy2"
    BIOSCRAPE = "bioscrape"


@dataclass
class Dialect:
    wanted: Tool | None = None
    writers: set[Tool] = field(default_factory=set)
    """The tools whose marks the file bears."""
    mass_action: set[str] = field(default_factory=set)
    """The reactions that bioscrape's annotations call so."""
    internal: set[str] = field(default_factory=set)
    """The species that stand in for what SBML cannot say."""
    doubts: Warnings = field(default_factory=Warnings)

    @classmethod
    def named(cls, name: str) -> Dialect:
        if name and name.upper() not in Tool.__members__:
            known = ", ".join(tool.name.lower() for tool in Tool)
            raise RequestError(f"there is no dialect {name[:40]!r}; choose one of {known}")
        return cls(Tool[name.upper()] if name else None)

    def follows(self, tool: Tool, readings: str, subject: str) -> bool:
        """Whether to read an element as the tool does. Ask only where that changes the result.

        If nobody has chosen and the tool wrote the file, this warns with both readings.
        """
        if self.wanted is None and tool in self.writers:
            option = f"--dialect {tool.name.lower()} (dialect in Python)"
            self.doubts.add(f"{readings} For {tool.value}'s reading, load with {option}.", subject)
        return self.wanted is tool
