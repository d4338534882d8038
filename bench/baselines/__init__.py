"""What a skilled user would write without infobottle: the other side of each benchmark.

There is a file for each topic. A baseline of a few lines stays beside its benchmark, and the
textbook iteration is in tests/reference/matrix_form.py, since the tests use it too.
"""
