"""What some work launches, read from a CUDA graph of it."""

from trtmc import device


def launches(work):
    """The name, grid, block and shared memory of each kernel. `work` takes a stream."""
    stream = device.Stream()
    work(stream.handle)
    stream.synchronize()
    driver = device.driver()
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    device.call("cuStreamBeginCapture", stream.handle, mode)
    work(stream.handle)
    graph = device.call("cuStreamEndCapture", stream.handle)
    count = driver.cuGraphGetNodes(graph, 0)[2]
    found = []
    for node in driver.cuGraphGetNodes(graph, count)[1]:
        if device.call("cuGraphNodeGetType", node) == driver.CUgraphNodeType(0):
            p = device.call("cuGraphKernelNodeGetParams", node)
            name = device.call("cuFuncGetName", p.func).decode()
            found.append(
                (name, (p.gridDimX, p.gridDimY, p.gridDimZ), p.blockDimX, p.sharedMemBytes)
            )
    device.call("cuGraphDestroy", graph)
    return found
