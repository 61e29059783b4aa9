"""The networks of each recipe.

Here and in `layers` and `augment`, the attribute name of a submodule, parameter or persistent buffer is a
state-dict key in stored runs. The order of construction determines the indices of the optimizer state and the
random initialisation. Neither may change.
"""
