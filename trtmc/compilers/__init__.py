"""The compilers that the Bazel rules drive."""
