"""What the kernel computes: the same as matvec."""

from kernels.matvec.reference import matvec

matmul = matvec
