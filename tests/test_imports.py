"""No file imports itself by any route, even inside a function or only for its types."""

from graphlib import TopologicalSorter

import grimp


def test_no_file_is_in_an_import_circle():
    graph = grimp.build_graph("lossmith", cache_dir=None)
    imports = {file: graph.find_modules_directly_imported_by(file) for file in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a CycleError names the circle
    assert order.index("lossmith.errors") < order.index("lossmith.cli")
