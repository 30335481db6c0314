"""Fill a lesson's exercises in with their solutions."""

import ast
import copy

from minigrad.course.exercises import built_in


def solved(notebook):
    """A copy in which each definition that is named after an exercise, in the cell that checks it, is the solution."""
    notebook, solutions = copy.deepcopy(notebook), {each.name: each.source for each in built_in()}
    for cell in notebook.cells:
        if cell.cell_type == "code" and "raise NotImplementedError" in cell.source:
            lines = cell.source.splitlines()
            for node in reversed(ast.parse(cell.source).body):
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and f"check({node.name})" in lines:
                    lines[node.lineno - 1 : node.end_lineno] = [solutions[node.name]]
            cell.source = "\n".join(lines)
    return notebook
