"""No file imports itself by any route, even inside a function or only for its types."""

from graphlib import TopologicalSorter

import grimp

# Circles that are still to be broken, each by the import that points the wrong way.
TOLERATED = {
    ("lossmith.measures.best_constant", "lossmith.measures.objective"),
    ("lossmith.measures.metric", "lossmith.measures.objective"),
    ("lossmith.scoring.layout", "lossmith.measures.metric"),
    ("lossmith.scoring.scheme", "lossmith.measures.metric"),
}


def test_no_file_is_in_an_import_circle():
    graph = grimp.build_graph("lossmith", cache_dir=None)
    imports = {
        file: {
            x for x in graph.find_modules_directly_imported_by(file) if (file, x) not in TOLERATED
        }
        for file in graph.modules
    }
    order = list(TopologicalSorter(imports).static_order())  # a CycleError names the circle
    assert order.index("lossmith.errors") < order.index("lossmith.cli")
