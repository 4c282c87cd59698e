"""A pytest plugin that stands in for the CUDA driver: `pytest -p support.emulated_gpu tests/cuda`.

The product's own Hardware class runs. Each kernel that it launches is compiled to PTX and machine
code for compute capability 9.0, with that launch's types. The LLVM code that went into NVVM is then
compiled for this CPU too, and run on the launch's raw parameters, with a real thread for each of
a block's. So integer widths, the layout of parameters and barriers are those of the real thing.
"""

import ctypes
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
from cuda.bindings import driver as real

from graftboost.core.base import machine
from graftboost.core.base.atomic import replacing
from graftboost.core.cuda import compiling, hardware

THREADS = int(os.environ.get("EMULATED_THREADS", "3"))
ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 3,
    "MAX_THREADS_PER_BLOCK": THREADS,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 99 << 10,
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
}
MEMORY, UNWRITTEN, OK = 1 << 30, 0xA5, real.CUresult.CUDA_SUCCESS

libc = ctypes.CDLL(None)
shared = np.zeros(ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] + 4096, np.uint8)
barrier, key = np.zeros(16, np.int64), ctypes.c_uint()
libc.pthread_key_create(ctypes.byref(key), None)
compiled, by_image = [], {}

# A thread's registers are an array that its thread-local slot points to.
REGISTERS = ("tid", "ntid", "ctaid", "nctaid", "shared")
READ_REGISTER = """
define i32 @"{name}"() {{
  %table = call ptr @pthread_getspecific(i32 {key})
  %place = getelementptr i32, ptr %table, i64 {index}
  %value = load i32, ptr %place
  ret i32 %value
}}"""
CASTS = {
    "double_as_longlong": ("double", "i64"),
    "longlong_as_double": ("i64", "double"),
    "float_as_int": ("float", "i32"),
    "int_as_float": ("i32", "float"),
}
# For finite halves: moved into a float's bits, they are too small by 2**112.
WIDEN_HALF = """
define double @from_half.f64(i16 %half) {
  %extended = sext i16 %half to i32
  %shifted = shl i32 %extended, 13
  %bits = and i32 %shifted, u0x8FFFFFFF
  %small = bitcast i32 %bits to float
  %wide = fpext float %small to double
  %value = fmul double %wide, 0x46F0000000000000
  ret double %value
}
define float @from_half.f32(i16 %half) {
  %wide = call double @from_half.f64(i16 %half)
  %value = fptrunc double %wide to float
  ret float %value
}"""
DECLARATIONS = """
declare i32 @emulated.read.ptx.sreg.shared.x()
declare float @from_half.f32(i16)
declare double @from_half.f64(i16)"""
RUNTIME = "\n".join(
    [
        WIDEN_HALF,
        "declare ptr @pthread_getspecific(i32)",
        "declare i32 @pthread_barrier_wait(ptr)",
        f"""define void @emulated.barrier0() {{
          call i32 @pthread_barrier_wait(ptr inttoptr (i64 {barrier.ctypes.data} to ptr))
          ret void
        }}""",
        *(
            READ_REGISTER.format(
                name=f"emulated.read.ptx.sreg.{name}.{axis}", key=key.value, index=at
            )
            for at, name in enumerate(REGISTERS)
            for axis in "xyz"
        ),
        *(
            f"define {new} @{name}({old} %x) {{ %y = bitcast {old} %x to {new} ret {new} %y }}"
            for name, (old, new) in CASTS.items()
        ),
    ]
)


def for_this_cpu(text):
    text = re.sub(r'(?m)^(target |!nvvm|@"llvm.used").*', "", text).replace(" addrspace(3)", "")
    text = re.sub(r'"_cudapy_smem_\d+"', lambda name: f'"shared.{name[0][14:-1]}"', text)
    text = re.sub(r"addrspacecast", "bitcast", text).replace("llvm.nvvm.", "emulated.")
    text = re.sub(
        r'asm sideeffect "[^"]*dynamic_smem_size;", "=r"', "@emulated.read.ptx.sreg.shared.x", text
    )
    text = re.sub(r'asm +"cvt\.(f\d+)\.f16[^(]*', r"@from_half.\1", text)
    # What libdevice has, the C library has under the same name.
    text = re.sub(r"__nv_isnan([df])", r"__isnan\1", text).replace("__isnand", "__isnan")
    for name in re.findall(r'@"(shared\.\d+)" =', text):
        llvm.add_symbol(name, shared.ctypes.data)
    return text.replace("__nv_", "") + DECLARATIONS


class Function:
    def __init__(self, modules, entry):
        module = llvm.parse_assembly(RUNTIME)
        for text in modules:
            module.link_in(llvm.parse_assembly(for_this_cpu(text)))
        parameters = [str(own.type) for own in module.get_function(entry).arguments]
        assert set(parameters) <= {"i64", "ptr", "double"}
        target = llvm.Target.from_default_triple().create_target_machine(opt=0)
        self.engine = llvm.create_mcjit_compiler(module, target)
        self.engine.finalize_object()
        self.kinds = [ctypes.c_double if own == "double" else ctypes.c_int64 for own in parameters]
        address = self.engine.get_function_address(entry)
        self.call = ctypes.CFUNCTYPE(None, *self.kinds)(address)

    def launch(self, blocks, threads, shared_bytes, places):
        addresses = (ctypes.c_void_p * len(self.kinds)).from_address(places)
        values = [kind.from_address(at) for kind, at in zip(self.kinds, addresses, strict=True)]
        waiting = ctypes.c_void_p(barrier.ctypes.data)
        libc.pthread_barrier_init(waiting, None, threads)
        shared[:] = UNWRITTEN

        def run(thread):
            for block in reversed(range(blocks)):
                registers = np.array([thread, threads, block, blocks, shared_bytes], np.int32)
                libc.pthread_setspecific(key, ctypes.c_void_p(registers.ctypes.data))
                self.call(*values)
                libc.pthread_barrier_wait(waiting)
                if thread == 0 and shared_bytes:
                    shared[:shared_bytes] = UNWRITTEN
                libc.pthread_barrier_wait(waiting)

        list(pool.map(run, range(threads), timeout=120))
        assert (shared[shared_bytes:] == UNWRITTEN).all()


class Driver:
    """The calls of `cuda.bindings.driver` that are used, on the host's memory."""

    def __init__(self):
        self.memory, self.depth, self.stream = {}, 0, threading.RLock()

    def __getattr__(self, name):
        if name.startswith("CU"):
            return getattr(real, name)
        own = getattr(self, f"_{name[2:]}")

        def call(*arguments):
            needs_context = not re.match("cu(Init|Driver|Device|Pointer|CtxPush)", name)
            assert self.depth > 0 or not needs_context
            with self.stream:
                result = own(*arguments)
            return result if isinstance(result, tuple) else (OK,)

        return call

    def _Init(self, flags):
        assert flags == 0

    def _DriverGetVersion(self):
        return OK, 13000

    def _DeviceGet(self, ordinal):
        return OK, real.CUdevice(ordinal)

    def _DevicePrimaryCtxRetain(self, device):
        return OK, real.CUcontext(1)

    def _DeviceGetAttribute(self, attribute, device):
        return OK, ATTRIBUTES[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _PointerGetAttribute(self, attribute, address):
        self.check(address, 1)
        return OK, 0

    def _CtxPushCurrent(self, context):
        self.depth += 1

    def _CtxPopCurrent(self):
        self.depth -= 1

    def _CtxSynchronize(self):
        pass

    def _MemGetInfo(self):
        return OK, MEMORY - sum(map(len, list(self.memory.values()))), MEMORY

    def _MemAlloc(self, size):
        if size > self._MemGetInfo()[1]:
            return real.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        memory = np.full(size, UNWRITTEN, np.uint8)
        self.memory[memory.ctypes.data] = memory
        return OK, real.CUdeviceptr(memory.ctypes.data)

    def _MemFree(self, address):
        del self.memory[address]

    def _MemcpyHtoD(self, target, source, size):
        ctypes.memmove(self.check(target, size), source, size)

    def _MemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self.check(source, size), size)

    def _MemcpyDtoD(self, target, source, size):
        ctypes.memmove(self.check(target, size), self.check(source, size), size)

    def _MemsetD8(self, target, value, size):
        ctypes.memset(self.check(target, size), value, size)

    def _ModuleLoadData(self, image):
        assert image.startswith(b"\x7fELF")
        return OK, image

    def _ModuleGetFunction(self, image, entry):
        assert entry in image
        return OK, by_image[image]

    def _FuncSetAttribute(self, function, attribute, value):
        pass

    def _LaunchKernel(self, function, blocks, y, z, threads, ty, tz, shared, stream, places, extra):
        assert blocks > 0
        assert shared <= ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"]
        function.launch(blocks, threads, shared, places)

    def check(self, address, size):
        spans = list(self.memory.items())
        assert any(0 <= address - start <= len(memory) - size for start, memory in spans)
        return address


def compile_and_keep(kernel, kinds, capability, compile_kernel=compiling.compile_kernel):
    """Keep the PTX and the LLVM code beside the machine code in the disk cache."""
    library, path = compile_kernel(kernel, kinds, capability), texts_path(kernel, kinds, capability)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        texts = library.get_asm_str(capability), list(dict.fromkeys(library.llvm_strs))
        file.write(json.dumps(texts).encode())
    return library


def texts_path(*variant):
    return compiling._cache_path(*variant).with_suffix(".json")


def binary_of(kernel, *rest):
    if not texts_path(kernel, *rest).exists():
        compiling._cache_path(kernel, *rest).unlink(missing_ok=True)
    binary = compiling.binary_of(kernel, *rest)
    ptx, modules = json.loads(texts_path(kernel, *rest).read_text())
    function = by_image[binary.cubin] = Function(modules, binary.entry)
    name = f"{kernel.function.__module__}.{kernel.function.__name__}"
    compiled.append((name, ptx, len(function.kinds)))
    return binary


def pytest_sessionfinish():
    if "EMULATED_REPORT" in os.environ:
        Path(os.environ["EMULATED_REPORT"]).write_text(json.dumps(compiled))


llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
pool = ThreadPoolExecutor(THREADS)
hardware.api, hardware.binary_of = Driver(), binary_of
compiling.compile_kernel = compile_and_keep
machine.visible_gpus = lambda: 1
