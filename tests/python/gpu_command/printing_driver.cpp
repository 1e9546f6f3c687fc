// Stands in for libcuda, and prints every argument. NVIDIA's own header gives the signatures and the layouts.
#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <iostream>
#include <span>

namespace {

template <class Number>
void show(const char* name, const Number* numbers, size_t count) {
  std::cout << ' ' << name;
  for (const Number number : std::span(numbers, count)) std::cout << ' ' << number;
}

/// Leaves the tensor's address in the map, where a launch shows it.
CUresult describe(CUtensorMap* map, int type, cuuint32_t rank, void* address, const cuuint64_t* sizes,
                  const cuuint64_t* strides, const cuuint32_t* steps, std::initializer_list<int> options) {
  if (reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) != 0) return CUDA_ERROR_INVALID_VALUE;
  std::cout << " type " << type;
  show("sizes", sizes, rank), show("strides", strides, rank - 1), show("steps", steps, rank);
  show("options", options.begin(), options.size());
  std::cout << '\n';
  map->opaque[0] = reinterpret_cast<uintptr_t>(address) + 1;
  return CUDA_SUCCESS;
}

/// Handles are high addresses, which would not survive being passed as an `int`.
char the_module, the_function;

}  // namespace

CUresult cuGetErrorName(CUresult, const char** name) { return *name = "CUDA_ERROR_MOCK", CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (std::strcmp(static_cast<const char*>(image), "old cubin") == 0) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  std::cout << "load " << static_cast<const char*>(image) << '\n';
  return *module = reinterpret_cast<CUmodule>(&the_module), CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (module != reinterpret_cast<CUmodule>(&the_module)) return CUDA_ERROR_INVALID_HANDLE;
  if (std::strcmp(name, "kernel") != 0) return CUDA_ERROR_NOT_FOUND;
  return *function = reinterpret_cast<CUfunction>(&the_function), CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (function != reinterpret_cast<CUfunction>(&the_function)) return CUDA_ERROR_INVALID_HANDLE;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  std::cout << "allow " << value << '\n';
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  show("box", box, rank);
  return describe(map, type, rank, address, sizes, strides, steps, {interleave, swizzle, promotion, fill});
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  show("lower", lower, rank - 2), show("upper", upper, rank - 2);
  show("channels", &channels, 1), show("pixels", &pixels, 1);
  return describe(map, type, rank, address, sizes, strides, steps, {interleave, swizzle, promotion, fill});
}

/// The kernel takes a pointer, an int and a tensor map.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  if (function != reinterpret_cast<CUfunction>(&the_function) || extra) return CUDA_ERROR_INVALID_VALUE;
  std::cout << "grid " << config->gridDimX << ' ' << config->gridDimY << ' ' << config->gridDimZ << " block "
            << config->blockDimX << ' ' << config->blockDimY << ' ' << config->blockDimZ << " shared "
            << config->sharedMemBytes << " stream " << reinterpret_cast<uintptr_t>(config->hStream);
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return CUDA_ERROR_INVALID_VALUE;
    const auto& [x, y, z] = attribute.value.clusterDim;
    std::cout << " cluster " << x << ' ' << y << ' ' << z;
  }
  show("pointer", static_cast<uint64_t*>(arguments[0]), 1), show("int", static_cast<int*>(arguments[1]), 1);
  show("map", static_cast<CUtensorMap*>(arguments[2])->opaque, 1);
  std::cout << '\n' << std::flush;
  return CUDA_SUCCESS;
}
