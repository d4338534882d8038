"""Slow, obvious NumPy versions of the kernels. They import nothing from the package."""
