// What a program's own C code may take for granted, and NVRTC lacks.
#pragma once

#define TL_DEVICE __forceinline__ __device__
#define TL_DEVICE_NOINLINE __noinline__ __device__

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
