from graftboost.core.compute.fingerprint import fingerprint
from graftboost.core.compute.jit import on_gpu


def caller_of(substitute):
    @on_gpu(substitute)
    def callee():
        return 0

    return lambda: callee()


def test_it_covers_what_a_gpu_runs_instead():
    first, same, other = (fingerprint(caller_of(it)) for it in (lambda: 1, lambda: 1, lambda: 2))
    assert first == same != other
