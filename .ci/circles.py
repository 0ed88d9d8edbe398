"""Fail if any files import each other in a circle. Lazy and type-only imports count."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("dial", "dial_cli", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"These import in a circle: {' -> '.join(reversed(error.args[1]))}")
print(f"No circle among {len(imports)} files.")
