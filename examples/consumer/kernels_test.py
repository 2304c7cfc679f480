import unittest

import numpy as np

import trtmc
from trtmc.compile import load_module
from trtmc.runtime import why_no_gpu


class KernelsTest(unittest.TestCase):
    def test_the_libraries_load(self):
        self.assertEqual(trtmc.load_kernel("relu6.so").signature, "x: fp32[*S] -> y: fp32[*S]")
        self.assertEqual(trtmc.load_kernel("square.so").signature, "x: fp32[*S] -> y: fp32[*S]")
        self.assertEqual(load_module("relu6.so").architectures, ["sm_80", "sm_90", "compute_90"])

    @unittest.skipIf(why_no_gpu(), "This needs a GPU")
    def test_the_values(self):
        x = np.arange(-500, 500, dtype=np.float32)
        np.testing.assert_array_equal(trtmc.load_kernel("relu6.so")(x), x.clip(0, 6))
        np.testing.assert_array_equal(trtmc.load_kernel("square.so")(x), x * x)


if __name__ == "__main__":
    unittest.main()
