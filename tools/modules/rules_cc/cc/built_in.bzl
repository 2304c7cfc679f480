"""A file cannot read a built-in name that it also defines."""

# buildifier: disable=native-cc-info
# buildifier: disable=native-cc-common
BUILT_IN = struct(CcInfo = CcInfo, cc_common = cc_common)
