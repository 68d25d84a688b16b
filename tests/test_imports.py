"""What `import acugen` offers, and how its modules import each other. `make lint` checks the layers of packages."""

import graphlib

import grimp
import pytest

import acugen
from acugen.client.transport import ERRORS


@pytest.mark.parametrize("error", ERRORS)
def test_every_error_that_a_client_raises_is_exported(error):
    assert getattr(acugen, error.__name__) is error
    assert error.__name__ in acugen.__all__


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    graph = grimp.build_graph("acugen", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "acugen.build" in graphlib.TopologicalSorter(imports).static_order()  # a circle raises CycleError
