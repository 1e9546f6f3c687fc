// The integer types that nvcc gets from the host's headers, and NVRTC lacks.
#pragma once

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
