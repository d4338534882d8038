"""The Information Bottleneck on a joint table.

``solve``, ``curve`` and ``onset`` are the public functions. They check their arguments in
``options``, and then call a ``backend.Joint``, which is a ``cpu.CpuJoint`` or a ``gpu.GpuJoint``.
``beta_grid`` chooses and orders the β of a curve. ``gpu_tables`` and ``gpu_matmul`` serve ``gpu``.
``gaussian`` and ``series`` are closed forms, and ``plotting`` draws a curve.
"""
