"""The Information Bottleneck on a joint table.

``solve``, ``curve`` and ``onset`` are the public functions. They check their arguments in
``options``, and then call a ``backend.Joint``, which is a ``cpu.CpuJoint`` or a ``gpu.GpuJoint``.
``beta_grid`` orders the β of a curve, and ``refinement`` places more of them. ``gpu_tables`` and
``gpu_matmul`` serve ``gpu``. ``gaussian`` and ``series`` are closed forms, and ``plotting`` draws.

``solution`` is the result. ``evaluate``, ``encoding``, ``target``, ``fit`` and ``validation`` put
encoders to use, and ``rate_distortion`` solves two related problems. These work on the CPU alone,
with the arrays of ``host``.
"""
