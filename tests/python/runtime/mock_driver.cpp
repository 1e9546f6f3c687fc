// Stands in for libcuda: two devices, sm_86 by default, that print what they are asked to do. It is built
// against NVIDIA's own header, so the names, signatures and constants are the real ones.
#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

struct CUctx_st {
  int device;
};
struct CUmod_st {
  CUcontext context;
};
struct CUevent_st {
  CUstream stream;
};
struct CUfunc_st {
  CUcontext context;
  std::string name;
  unsigned shared_limit = 48 << 10;
};

namespace {

CUctx_st contexts[] = {{0}, {1}};
std::vector<CUcontext> current;
bool started = false;
CUstream capturing = nullptr;
size_t persisting_bytes = 0;
std::vector<const CUtensorMap*> maps;  ///< Encoded since the last launch.
std::string captured;                  ///< What a replay prints.

bool fails(const char* step) {
  const char* chosen = std::getenv("MOCK_DRIVER_FAILS");
  return chosen && std::strcmp(chosen, step) == 0;
}

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}
int capability() { return setting("MOCK_DRIVER_SM", 86); }

/// Real drivers may set this bit of a map's second word for any tensor. On Blackwell, TMA then faults on one
/// that spans less than 128 KiB. The mock keeps the span in the first word.
constexpr uint64_t kBit85 = uint64_t{1} << 21;
CUresult check_map(const CUtensorMap& map) {
  const bool must_be_clear = capability() >= 100 && map.opaque[0] < (128 << 10);
  if (must_be_clear && (map.opaque[1] & kBit85)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return map.opaque[1] == (must_be_clear ? ~kBit85 : ~uint64_t{0}) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// Every kernel in the tests takes a pointer, an int and a float.
CUresult launch(const char* kind, CUfunction f, const std::vector<unsigned>& sizes, CUstream stream,
                void** arguments) {
  if (current.size() != 1 || current.back() != f->context) return CUDA_ERROR_INVALID_CONTEXT;
  if (sizes[0] * sizes[1] * sizes[2] == 0 || sizes[6] > f->shared_limit) return CUDA_ERROR_INVALID_VALUE;
  for (const CUtensorMap* map : std::exchange(maps, {})) {
    if (const CUresult result = check_map(*map)) return result;
  }
  if (fails("launch")) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (capturing && !stream) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  char line[256];
  std::snprintf(line, sizeof line,
                "%s %s on %d: grid %u %u %u, block %u %u %u, %u KiB, stream %zu, arguments %zu %g %d\n", kind,
                f->name.c_str(), f->context->device, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4],
                sizes[5], sizes[6] >> 10, reinterpret_cast<uintptr_t>(stream),
                *static_cast<uintptr_t*>(arguments[0]), *static_cast<float*>(arguments[2]),
                *static_cast<int*>(arguments[1]));
  if (capturing && stream == capturing) return captured += line, CUDA_SUCCESS;
  std::fputs(line, stdout);
  std::fflush(stdout);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  started = flags == 0 && !fails("init");
  return started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int* version) {
  return *version = setting("MOCK_DRIVER_VERSION", CUDA_VERSION), CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult, const char** name) { return *name = "CUDA_ERROR_MOCK", CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "the mock says no", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) {
  return *count = 2, started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal + 100;
  return ordinal < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  return std::snprintf(name, length, "Mock"), CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR        ? capability() / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR      ? capability() % 10
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE  ? setting("MOCK_DRIVER_L2", 1024)
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE ? 4096
                                                                            : -1;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = &contexts[device - 100], CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) { return current.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) {
  return *context = current.back(), current.pop_back(), CUDA_SUCCESS;
}
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return *value = persisting_bytes,
         limit == CU_LIMIT_PERSISTING_L2_CACHE_SIZE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  if (limit != CU_LIMIT_PERSISTING_L2_CACHE_SIZE || current.empty()) return CUDA_ERROR_INVALID_VALUE;
  std::printf("set aside %zu bytes of L2\n", persisting_bytes = value);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  if (current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  std::printf("allocate %zu on stream %zu\n", bytes, reinterpret_cast<uintptr_t>(stream));
  return *address = 1 << 20, CUDA_SUCCESS;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  if (current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  std::printf("free %llu on stream %zu\n", address, reinterpret_cast<uintptr_t>(stream));
  std::fflush(stdout);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const bool cubin = std::memcmp(image, "\177ELF", 4) == 0;
  if (current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (cubin && fails("cubin")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (!cubin && !std::strstr(static_cast<const char*>(image), ".entry")) return CUDA_ERROR_INVALID_PTX;
  std::printf("load %s on %d\n", cubin ? "cubin" : "PTX", current.back()->device);
  std::fflush(stdout);
  *module = new CUmod_st{current.back()};
  return CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule module) {
  if (capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (current.empty() || current.back() != module->context) return CUDA_ERROR_INVALID_CONTEXT;
  std::puts("unload");
  return delete module, std::fflush(stdout), CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  if (capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return std::puts("the host waits for the device"), std::fflush(stdout), CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return *function = new CUfunc_st{module->context, name}, CUDA_SUCCESS;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return function->shared_limit = value, CUDA_SUCCESS;
}
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  const bool aligned = reinterpret_cast<size_t>(map) % 64 == 0 && reinterpret_cast<size_t>(address) % 16 == 0;
  if (!aligned || rank != 2 || type != CU_TENSOR_MAP_DATA_TYPE_UINT16) return CUDA_ERROR_INVALID_VALUE;
  std::printf("map %lu x %lu, pitch %lu, box %u x %u, %s\n", sizes[1], sizes[0], strides[0], box[1], box[0],
              swizzle == CU_TENSOR_MAP_SWIZZLE_128B ? "swizzled" : "otherwise");
  map->opaque[0] = (sizes[1] - 1) * strides[0] + sizes[0] * 2;
  map->opaque[1] = ~uint64_t{0};
  maps.push_back(map);
  return CUDA_SUCCESS;
}
CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void*,
                                 const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle,
                                 CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  if (reinterpret_cast<size_t>(map) % 64 != 0 || rank != 4 || type != CU_TENSOR_MAP_DATA_TYPE_UINT16)
    return CUDA_ERROR_INVALID_VALUE;
  std::printf(
      "map %lu x %lu x %lu x %lu, corners %d %d and %d %d, steps %u %u %u %u, %u pixels of %u channels\n",
      sizes[3], sizes[2], sizes[1], sizes[0], lower[0], lower[1], upper[0], upper[1], steps[3], steps[2],
      steps[1], steps[0], pixels, channels);
  map->opaque[0] = sizes[3] * strides[2];
  map->opaque[1] = ~uint64_t{0};
  maps.push_back(map);
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction f, void** arguments, void** extra) {
  unsigned attributes = c->numAttrs;
  if (attributes > 0 && c->attrs[attributes - 1].id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW) {
    const CUaccessPolicyWindow& window = c->attrs[--attributes].value.accessPolicyWindow;
    if (window.hitProp != CU_ACCESS_PROPERTY_PERSISTING || window.missProp != CU_ACCESS_PROPERTY_STREAMING)
      return CUDA_ERROR_INVALID_VALUE;
    std::printf("persist %g of %zu bytes at %zu\n", window.hitRatio, window.num_bytes,
                reinterpret_cast<uintptr_t>(window.base_ptr));
  }
  if (extra || attributes > 1) return CUDA_ERROR_INVALID_VALUE;
  const char* kind = attributes == 0 ? "launch" : nullptr;
  if (!kind && c->attrs->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && c->attrs->value.cooperative == 1)
    kind = "cooperative";
  if (!kind && c->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
      c->attrs->value.programmaticStreamSerializationAllowed == 1)
    kind = "early";
  if (!kind) return CUDA_ERROR_INVALID_VALUE;
  return launch(
      kind, f,
      {c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes},
      c->hStream, arguments);
}
CUresult cuStreamSynchronize(CUstream stream) {
  if (capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  std::printf("the host waits for stream %zu\n", reinterpret_cast<uintptr_t>(stream));
  return std::fflush(stdout), CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return current.empty() ? CUDA_ERROR_INVALID_CONTEXT : (*event = new CUevent_st, CUDA_SUCCESS);
}
CUresult cuEventRecord(CUevent event, CUstream stream) { return event->stream = stream, CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  std::printf("stream %zu waits for stream %zu\n", reinterpret_cast<uintptr_t>(stream),
              reinterpret_cast<uintptr_t>(event->stream));
  return std::fflush(stdout), CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status =
      capturing && stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return capturing = stream, CUDA_SUCCESS;
}
CUresult cuStreamEndCapture(CUstream, CUgraph*) { return capturing = nullptr, CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec, CUstream) {
  return std::fputs(captured.c_str(), stdout), std::fflush(stdout), CUDA_SUCCESS;
}
