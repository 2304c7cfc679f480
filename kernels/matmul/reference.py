"""What the kernel computes, which is the same as matvec."""

from kernels.matvec.reference import matvec

matmul = matvec
