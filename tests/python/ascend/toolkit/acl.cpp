// Stands in for Huawei's `libascendcl.so`: two NPUs that run nothing, and a log of the calls.
#include <cstdint>
#include <cstdio>
#include <string>

namespace {

struct Attribute {
  int32_t id;
  uint32_t value[4];
};
struct Config {
  Attribute* attributes;
  size_t count;
};

std::string calls, taken;
int32_t current = 0;

}  // namespace

extern "C" {

int launch_result = 0;

const char* take_calls() {
  taken = calls;
  calls.clear();
  return taken.c_str();
}

int aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch) {
  *major = 1, *minor = 17, *patch = 0;
  return 0;
}
int aclrtGetDeviceCount(uint32_t* count) {
  *count = 2;
  return 0;
}
int aclrtGetDevice(int32_t* device) {
  *device = current;
  return 0;
}
int aclrtSetDevice(int32_t device) {
  calls += "device " + std::to_string(current = device) + '\n';
  return 0;
}
int aclrtBinaryLoadFromData(const void* data, size_t bytes, const void*, void** binary) {
  calls += "load " + std::string(static_cast<const char*>(data), bytes) + '\n';
  *binary = &calls;
  return 0;
}
int aclrtBinaryUnLoad(void*) {
  calls += "unload\n";
  return 0;
}
int aclrtBinaryGetFunction(void*, const char* name, void** function) {
  calls += "find " + std::string(name) + '\n';
  *function = &calls;
  return 0;
}
int aclrtLaunchKernelWithHostArgs(void*, uint32_t blocks, void*, Config* config, void* arguments,
                                  size_t bytes, void*, size_t) {
  calls += "launch " + std::to_string(blocks) + ' ';
  for (size_t i = 0; i < bytes; ++i) {
    char digits[3];
    std::snprintf(digits, sizeof digits, "%02x", static_cast<unsigned char*>(arguments)[i]);
    calls += digits;
  }
  for (size_t i = 0; config && i < config->count; ++i)
    calls +=
        ' ' + std::to_string(config->attributes[i].id) + '=' + std::to_string(config->attributes[i].value[0]);
  calls += '\n';
  return launch_result;
}
const char* aclGetRecentErrMsg() { return "the stand-in says no"; }
}
