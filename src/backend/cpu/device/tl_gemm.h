// Register-blocked matrix products on tiles. Kernels do not include this: the runtime builds it once for
// each vector width, and hands it to them as `abi::Routines`.
//
// Everything works on 32- or 64-bit words. A word of A is broadcast and multiplied with vectors of B's row,
// so B must be K by N in words; where it is not, it is rearranged into the spare room first.
#pragma once
#include "tl_abi.h"
#include "tl_vector.h"

#define TL_ZIP(lane, from) ((from) + (lane) / 2 + (lane) % 2 * TL_LANES)

namespace tl {
inline namespace TL_WIDTH {

using words = vec<int>;

template <class T>
struct Floats {
  typedef T Word;
  typedef T Sums __attribute__((vector_size(sizeof(words))));
  static constexpr bool kPairs = false;

  TL_INLINE static Sums add_products(Sums sums, T a, Sums b) { return sums + a * b; }
};

struct Int16Pairs {
  using Word = int;
  using Sums = words;
  static constexpr bool kPairs = true;

  TL_INLINE static Sums add_products(Sums sums, int a, Sums b) {
#if TL_LANES > 4
    asm("vpmaddwd %2, %1, %0" : "=v"(b) : "v"(splat(a)), "v"(b));
    return sums + b;
#else
    return sums + static_cast<short>(a) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
  }
};

#if TL_LANES == 16
struct BFloat16Pairs {
  using Word = int;
  using Sums = words;
  static constexpr bool kPairs = true;

  TL_INLINE static Sums add_products(Sums sums, int a, Sums b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(splat(a)), "v"(b));
    return sums;
  }
};
#endif

// ---- Rearranging -----------------------------------------------------------------------------------

/// `to[column][row] = from[row][column]`
template <class Word>
void transpose(const Word* from, long from_pitch, Word* to, long to_pitch, int rows, int columns) {
  const int whole_rows = sizeof(Word) == 4 ? rows / kLanes * kLanes : 0;
  const int whole_columns = columns / kLanes * kLanes;
  for (int row = 0; row < whole_rows; row += kLanes) {
    for (int column = 0; column < whole_columns; column += kLanes) {
      words square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        square[i] = load(reinterpret_cast<const int*>(from + (row + i) * from_pitch + column));
#pragma GCC unroll 4
      for (int round = 1; round < kLanes; round *= 2) {
        words zipped[kLanes];
#pragma GCC unroll 8
        for (int i = 0; i < kLanes / 2; ++i) {
          zipped[2 * i] = TL_SHUFFLE(square[i], square[i + kLanes / 2], TL_ZIP, 0);
          zipped[2 * i + 1] = TL_SHUFFLE(square[i], square[i + kLanes / 2], TL_ZIP, kLanes / 2);
        }
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) square[i] = zipped[i];
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        store(reinterpret_cast<int*>(to + (column + i) * to_pitch + row), square[i]);
    }
  }
  for (int row = 0; row < rows; ++row) {
    for (int column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_pitch + row] = from[row * from_pitch + column];
    }
  }
}

/// Makes one row of words out of every two rows of 16-bit elements.
inline void pair_rows(const unsigned short* from, long from_pitch, unsigned* to, long to_pitch, int pairs,
                      int columns) {
  for (int pair = 0; pair < pairs; ++pair, from += 2 * from_pitch, to += to_pitch) {
    int column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      store(to + column,
            cast<unsigned>(load(from + column)) | cast<unsigned>(load(from + from_pitch + column)) << 16);
    }
    for (; column < columns; ++column)
      to[column] = from[column] | static_cast<unsigned>(from[from_pitch + column]) << 16;
  }
}

// ---- Prefetching -----------------------------------------------------------------------------------

/// Fetches whole rows of the lookahead into the second-level cache until `credit` bytes are used up.
TL_INLINE void fetch_some(abi::Lookahead& ahead, int& credit) {
  while (credit > 0 && ahead.next < ahead.count) {
    abi::Lookahead::Tile& tile = ahead.tiles[ahead.next];
    const char* const end = tile.row + tile.width;
    for (const char* line = tile.row - reinterpret_cast<unsigned long>(tile.row) % 64; line < end;
         line += 64) {
      __builtin_prefetch(line, 0, 2);
    }
    credit -= tile.width;
    tile.row += tile.pitch;
    if (--tile.rows == 0) ++ahead.next;
  }
}

// ---- Multiplying -----------------------------------------------------------------------------------

template <class Format>
class Product {
 public:
  static void run(const abi::Gemm& gemm, abi::Lookahead& ahead) {
    Product(gemm, ahead).multiply(gemm.m, gemm.n);
  }

 private:
  using Word = typename Format::Word;
  using Sums = typename Format::Sums;
  typedef Word InMemory __attribute__((vector_size(sizeof(Sums)), aligned(1), may_alias));
  static constexpr int kWidth = sizeof(Sums) / sizeof(Word);
  /// The widest panel of C, in vectors: with its rows, as many sums as the registers hold.
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;

  Product(const abi::Gemm& gemm, abi::Lookahead& ahead)
      : a_(static_cast<const Word*>(gemm.a)),
        b_(static_cast<const Word*>(gemm.b)),
        c_(static_cast<Word*>(gemm.c)),
        b_pitch_(gemm.b_pitch),
        c_pitch_(gemm.c_pitch),
        depth_(Format::kPairs ? gemm.k / 2 : gemm.k),
        clear_(gemm.clear),
        ahead_(ahead),
        fetch_per_vector_(ahead.share * 16L / (gemm.m * ((gemm.n + kWidth - 1L) / kWidth)) + 1) {
    constexpr int kPerWord = Format::kPairs ? 2 : 1;
    auto* spare = static_cast<Word*>(gemm.spare);
    const auto paired = [&](const void* operand, long pitch, int columns) {
      pair_rows(static_cast<const unsigned short*>(operand), pitch, reinterpret_cast<unsigned*>(spare),
                abi::packed_pitch(columns), depth_, columns);
    };
    if (gemm.transpose_b || Format::kPairs) {
      b_pitch_ = abi::packed_pitch(gemm.n);
      if (gemm.transpose_b) {
        transpose(b_, gemm.b_pitch / kPerWord, spare, b_pitch_, gemm.n, depth_);
      } else {
        paired(b_, gemm.b_pitch, gemm.n);
      }
      b_ = spare;
      spare += depth_ * b_pitch_;
    }
    a_row_step_ = gemm.transpose_a ? 1 : gemm.a_pitch / kPerWord;
    a_depth_step_ = gemm.transpose_a ? gemm.a_pitch : 1;
    if (gemm.transpose_a && Format::kPairs) {
      paired(a_, gemm.a_pitch, gemm.m);
      a_ = spare;
      a_depth_step_ = abi::packed_pitch(gemm.m);
    }
  }

  void multiply(int m, int n) {
    int column = 0;
    const auto panels = [&]<int rows, int vectors>() {
      for (; n - column >= vectors * kWidth; column += vectors * kWidth)
        panel<rows, vectors, false>(0, m, column, 0);
    };
    if constexpr (kVectors == 4) {
      panels.template operator()<4, 4>();
      panels.template operator()<8, 3>();
      panels.template operator()<8, 2>();
    } else {
      panels.template operator()<6, 2>();
    }
    panels.template operator()<8, 1>();
    if (column < n) panel<8, 1, true>(0, m, column, n - column);
  }

  /// The rows from `row` to `m` of some columns of C. A partial panel is `columns` wide.
  template <int rows, int vectors, bool partial>
  [[gnu::noinline]] void panel(int row, int m, int column, int columns) {
    for (; row + rows <= m; row += rows) {
      credit_ += (fetch_per_vector_ * rows * vectors + 15) / 16;
      fetch_some(ahead_, credit_);
      block<rows, vectors, partial>(row, column, columns);
    }
    if constexpr (rows > 1) {
      if (row < m) panel<(rows > 4 ? 4 : rows / 2), vectors, partial>(row, m, column, columns);
    }
  }

  template <int rows, int vectors, bool partial>
  TL_INLINE void block(int row, int column, int columns) const {
    const mask inside = ramp(0) < columns * static_cast<int>(sizeof(Word) / 4);
    const auto get = [&](const Word* at) __attribute__((always_inline)) {
      return partial ? Sums(load(reinterpret_cast<const int*>(at), inside))
                     : *reinterpret_cast<const InMemory*>(at);
    };
    const long c_pitch = c_pitch_;
    Word* const c = c_ + row * c_pitch + column;
    Sums sums[rows][vectors];
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = Sums{};
    if (!clear_) {
#pragma GCC unroll 32
      for (int i = 0; i < rows * vectors; ++i) {
        sums[i / vectors][i % vectors] = get(c + i / vectors * c_pitch + i % vectors * kWidth);
      }
    }

    const Word* a = a_ + row * a_row_step_;
    const Word* b = b_ + column;
    for (int k = depth_; k > 0; --k, a += a_depth_step_, b += b_pitch_) {
      Sums line[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) line[v] = get(b + v * kWidth);
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) {
        const Word word = a[r * a_row_step_];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) sums[r][v] = Format::add_products(sums[r][v], word, line[v]);
      }
    }

#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i) {
      Word* const at = c + i / vectors * c_pitch + i % vectors * kWidth;
      if constexpr (partial) {
        store(reinterpret_cast<int*>(at), words(sums[i][0]), inside);
      } else {
        *reinterpret_cast<InMemory*>(at) = sums[i / vectors][i % vectors];
      }
    }
  }

  const Word* a_;
  const Word* b_;
  Word* c_;
  long a_row_step_ = 0;
  long a_depth_step_ = 0;
  long b_pitch_;
  long c_pitch_;
  int depth_;
  bool clear_;
  abi::Lookahead& ahead_;
  long fetch_per_vector_;  ///< In sixteenths of a byte, for each vector of C.
  int credit_ = 0;
};

inline constexpr abi::Routines kRoutines{{
    Product<Floats<float>>::run,
    Product<Floats<double>>::run,
#if TL_LANES == 16
    Product<BFloat16Pairs>::run,
#else
    nullptr,
#endif
    Product<Int16Pairs>::run,
}};

}  // namespace TL_WIDTH
}  // namespace tl
