"""What only a real GPU shows: streams, memory and Ctrl-C."""

import _thread
import threading
import time

import numpy as np
import pytest

import infobottle as ib
from support.devices import take

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["torch", "cupy"])
def real(request):
    return take(request.param)


def test_work_follows_the_callers_stream(real):
    xp = real.device.xp
    values = np.array([[0.1, 0.4], [0.35, 0.15]])
    stream = xp.cuda.Stream() if real.name == "torch" else xp.cuda.Stream(non_blocking=True)
    with xp.cuda.stream(stream) if real.name == "torch" else stream:
        source, slow = real.put(values), real.put(np.ones((4096, 4096)))
        for call in (lambda p: ib.kl_matrix(p, p)), (lambda p: ib.onset(p).r):
            expected, joint = real.get(call(source)), source * np.nan
            # Work on any other stream would overtake these products, and read NaN.
            for _ in range(8):
                slow @ slow
            joint[...] = source
            np.testing.assert_array_equal(real.get(call(joint)), expected)


def test_a_result_too_large_for_the_gpu_is_a_memory_error(real):
    rows = real.put(np.ones((10**6, 2)))
    with pytest.raises(MemoryError, match="too little free memory"):
        ib.kl_matrix(rows, rows)
    assert real.get(ib.kl_matrix(rows[:1], rows[:1])) == 0


@pytest.mark.parametrize("shape", [(8, 8), (5000, 8, 8), (20000, 20), (2000, 2000)])
def test_ctrl_c_stops_an_endless_call(shape):
    place = take("torch")
    joint = place.put(np.random.default_rng(0).random(shape))
    options = {"n_clusters": 64, "accelerate": False, "tol": 0}
    expected = ib.solve(joint, 5, max_iter=2, **options).encoder
    threading.Timer(0.1, _thread.interrupt_main).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        ib.solve(joint, 5, max_iter=10**7, **options)
    assert (ib.solve(joint, 5, max_iter=2, **options).encoder == expected).all()
    assert time.monotonic() - start < 10, "the kernel ran to its end"
