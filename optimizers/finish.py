"""What every prompt optimizer hands back."""

from dataclasses import replace

from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram

UNCHANGED = "It ended where it began: no candidate beat the starting prompt."


def finished(start: PromptProgram, found: PromptProgram, search: Search) -> PromptProgram:
    """A clean copy of what was found, which says so if it is the starting prompt again."""
    program = found.varied()
    unchanged = program.prompt == start.prompt
    program.search = replace(search, notes=(*search.notes, UNCHANGED)) if unchanged else search
    return program
