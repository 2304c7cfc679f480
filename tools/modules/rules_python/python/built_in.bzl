"""A file cannot read a built-in name that it also defines."""

BUILT_IN = struct(PyInfo = PyInfo)
