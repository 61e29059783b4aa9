from dataclasses import replace

import pytest
from irisfast import _core
from irisfast.matching.matcher import Matcher

KERNELS = [
    *(
        pytest.param((isa, algorithm), id=f"{isa}-{name.lower()}")
        for isa in _core.list_supported_isas()
        for name, algorithm in _core.CpuAlgorithm.__members__.items()
    ),
    *(
        pytest.param(("cuda", algorithm), id=f"cuda-{name.lower()}", marks=pytest.mark.gpu)
        for name, algorithm in _core.CudaAlgorithm.__members__.items()
    ),
]


@pytest.fixture(params=KERNELS)
def kernel(request, monkeypatch):
    """Run a test with each matching kernel forced wherever it applies. The value is the `device` argument."""
    target, algorithm = request.param
    create_matcher = Matcher.from_call
    monkeypatch.setattr(
        Matcher,
        "from_call",
        lambda *args, **kwargs: replace(create_matcher(*args, **kwargs), algorithm=algorithm),
    )
    original_isa = _core.get_isa()
    _core.select_isa(original_isa if target == "cuda" else target)
    yield "cuda" if target == "cuda" else "cpu"
    _core.select_isa(original_isa)
