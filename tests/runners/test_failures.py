import pytest

from holdpace_runners.failures import diagnose

NOISE = "OK: loaded 39 kernels\n{}\nERROR: vxVerifyGraph(...) failed (-1)\n"


@pytest.mark.parametrize(
    ("status", "line"),
    [
        ("out_of_memory", "ERROR: hipMalloc Failed with status: 2"),
        ("out_of_memory", "DeviceError: hipErrorOutOfMemory"),
        ("out_of_memory", "DeviceError: CUDA_ERROR_OUT_OF_MEMORY"),
        ("out_of_memory", "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."),
        ("out_of_memory", "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried 9 bytes."),
        ("out_of_memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        ("out_of_memory", "MIOpen Error: miopenStatusAllocFailed"),
        ("out_of_memory", "Non-zero status code returned while running Conv node. Failed to allocate memory"),
        ("out_of_memory", "terminate called after throwing an instance of 'std::bad_alloc'"),
        ("compile_error", "clang-14: error: cannot specify -o when generating multiple output files"),
        ("compile_error", "MIOpen Error: tmp_dir.cpp:45: Can't execute cd /scratch; clang++ -O3"),
        ("compile_error", "MIOpen Error: hipoc_program.cpp:299: Code object build failed. Source: conv.cpp"),
        ("compile_error", 'gelu.cu(3): error: identifier "erfff" is undefined'),
        ("compile_error", "CUDA error: no kernel image is available for execution on the device"),
        ("compile_error", "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:"),
        ("kernel_error", "ERROR: kernel com.amd.nn_extension.upsample exec failed (-2:(null))"),
        ("kernel_error", "Memory access fault by GPU node-2 on address 0x7f. Reason: Page not present"),
        ("kernel_error", "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"),
        ("kernel_error", "DeviceError: hipErrorIllegalAddress"),
        ("kernel_error", "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"),
        ("kernel_error", "[ONNXRuntimeError] : Non-zero status code returned while running Gather node."),
        ("setup_error", "./driver: error while loading shared libraries: libmigraphx.so.2"),
    ],
)
def test_a_vendors_spelling_gives_the_status_and_is_the_message(status, line):
    failure = diagnose(NOISE.format(f"\x1b[31m{line}\x1b[0m\r"), "crash", "exit status 1")
    assert (failure.status, failure.message) == (status, line)


def test_the_cause_wins_over_its_effects():
    log = "hipErrorLaunchFailure\nhipMalloc failed\nkernel conv exec failed\n"
    assert diagnose(log, "crash", "").message == "hipMalloc failed"


def test_an_unknown_failure_keeps_its_last_telling_line():
    failure = diagnose("room for 9 images\nError: no such layer\nbye\n", "crash", "exit status 3")
    assert (failure.status, failure.message) == ("crash", "exit status 3: Error: no such layer")


def test_a_warning_is_not_the_cause_and_a_compiler_is_quoted_at_its_error():
    log = "Warning: not enough memory for workspace\nHW Exception by GPU node-1 reason :GPU Hang\n"
    assert diagnose(log, "crash", "").status == "kernel_error"
    log = "KernelCompileError: r.cpp: In function 'r':\nr.cpp:3:9: error: 'max' was not declared\n"
    assert diagnose(log, "crash", "").message == "r.cpp:3:9: error: 'max' was not declared"
