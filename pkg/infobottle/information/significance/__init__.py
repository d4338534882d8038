"""Permutation tests of independence.

``nulls`` picks between shuffles and shifts, ``p_values`` compares estimates with their null, and
``independence`` has the public test. The pairings themselves are in csrc/information.
"""
