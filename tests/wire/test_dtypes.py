import subprocess
import sys

import numpy as np
import onnx
import pytest

from acugen.wire import dtypes
from tests.support import library

IN_NUMPY = pytest.mark.parametrize("dtype", [each for each in dtypes.TABLE if each.numpy], ids=lambda each: each.name)


@IN_NUMPY
def test_onnx_agrees_with_the_table(dtype):
    code = onnx.TensorProto.DataType.Value(dtype.onnx.upper())
    assert onnx.helper.tensor_dtype_to_np_dtype(code) == np.dtype(dtype.numpy)


@IN_NUMPY
def test_tritons_client_agrees_with_the_table(dtype):
    assert library("tritonclient.utils").np_to_triton_dtype(np.dtype(dtype.numpy)) == dtype.v2


def test_the_table_needs_no_numpy():
    script = "import sys, acugen.wire.dtypes; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
