from robotd.jit import njit
from robotd.persistence import kernels


def test_loading_spare_kernels_compiles_none_and_leaves_them_to_be_compiled_later(monkeypatch):
    absent, done = njit(lambda: 7), []
    monkeypatch.setattr(kernels, "spare_warm_ups", lambda _agent: [absent, lambda: done.append("next")])
    kernels.load_spare_kernels(None)
    assert (absent.signatures, done) == ([], ["next"])
    assert absent() == 7
