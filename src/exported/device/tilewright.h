/* What every library that Tilewright exports has in common. */
#ifndef TW_ABI_VERSION
#define TW_ABI_VERSION 1

#include <stdint.h>

typedef enum tw_status {
  TW_OK = 0,
  TW_BAD_ARGUMENT = 1, /* Nothing has been written. */
  TW_NO_CODE = 2,      /* The library has no such kernel, or none for the tensors' device. */
  TW_FAILED = 3,       /* An assertion in the kernel, the driver, or no memory. */
  TW_WRONG_ABI = 4     /* The library is of another ABI version than this header. */
} tw_status;

enum { TW_CPU = 1, TW_CUDA = 2 };

/* Kinds of element. Other 8-bit floats have the numbers that DLPack gives them. */
enum { TW_INT = 0, TW_UINT = 1, TW_FLOAT = 2, TW_BFLOAT = 4, TW_BOOL = 6 };
enum { TW_FLOAT8_E4M3FN = 10, TW_FLOAT8_E5M2 = 12 };

/* Laid out as DLPack's DLTensor. Values of 4 and 6 bits are given as bytes. */
typedef struct tw_tensor {
  void* data;
  int32_t device; /* TW_CPU or TW_CUDA. */
  int32_t device_number;
  int32_t rank;
  uint8_t kind;
  uint8_t bits;
  uint16_t lanes; /* 1 */
  const int64_t* shape;
  const int64_t* strides; /* In elements; null means row-major. */
  uint64_t byte_offset;
} tw_tensor;

/* A row-major tensor in the host's memory. */
static inline tw_tensor tw_cpu_tensor(const void* data, uint8_t kind, uint8_t bits, int32_t rank,
                                      const int64_t* shape) {
  const tw_tensor tensor = {(void*)data, TW_CPU, 0, rank, kind, bits, 1, shape, 0, 0};
  return tensor;
}

/* The rest is for calling a kernel by name, as other languages do. */

enum { TW_TENSOR = 0, TW_READ_ONLY_TENSOR = 1, TW_INTEGER = 2, TW_REAL = 3 };

typedef struct tw_argument {
  int32_t kind;
  const tw_tensor* tensor; /* May be null if the kernel does not use it. */
  int64_t integer;         /* Also for a bool or an address. */
  double real;
} tw_argument;

typedef struct tw_context {
  void* stream; /* For CUDA; null is the default stream. */
  /* If set, the outputs are left out of the arguments. This is asked for each in turn, and gives a tensor
     like `wanted` that lasts until the call ends, or null. `dtype` is the type's name in TileLang. */
  const tw_tensor* (*allocate)(void* user, const tw_tensor* wanted, const char* dtype);
  void* user;
  int32_t device; /* Where to run if no argument is a tensor; with 0, on the CPU if there is code for it. */
  int32_t device_number;
} tw_context;

typedef struct tw_library {
  int32_t abi_version; /* The first member in every version. */
  int32_t kernel_count;
  const char* const* kernel_names;
  tw_status (*call)(const char* kernel, const tw_argument* arguments, int32_t count,
                    const tw_context* context);
  /* Why this thread's latest call failed, or an empty text. It lasts until the thread's next call. */
  const char* (*last_error)(void);
} tw_library;

#elif TW_ABI_VERSION != 1
#error "Libraries of two versions of Tilewright's ABI cannot be used in one source file."
#endif
