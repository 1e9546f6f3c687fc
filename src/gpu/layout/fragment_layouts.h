#pragma once
#include "analysis/threads.h"
#include "layout/fragment.h"

namespace tl::gpu {

using layout::Fragment;
class Chip;

/// In elements. It is also the most iterations of a loop that gets a layout.
inline constexpr int64_t kLargestFragment = Fragment::kMostSlots / 16;

/// The serial loops around a statement that have constant extents.
struct SerialLoop {
  ir::Expr var;
  int64_t extent;
};
using SerialLoops = std::vector<SerialLoop>;
[[nodiscard]] SerialLoops entered(SerialLoops outer, const ir::Stmt& stmt);

/// One way in which a loop touches a fragment.
struct FragmentAccess {
  ir::Buffer buffer;
  ir::Exprs indices;
  bool writes = false;
  SerialLoops serial;  ///< Those that `indices` use, inside the parallel loop or around it.
};

/// The access of a region by a loop with one variable for each of its axes, or for each of its last few.
[[nodiscard]] FragmentAccess region_access(const ir::Region& region, const ir::Exprs& vars,
                                           const SerialLoops& around);
/// Each distinct access in the statement's own expressions, and with `nested` in the statements inside it.
[[nodiscard]] std::vector<FragmentAccess> fragment_accesses(const ir::Stmt& stmt, const SerialLoops& around,
                                                            bool nested,
                                                            ir::Scope scope = ir::Scope::Fragment);

/// The layout in which each fragment is kept, and what follows from it for the loops that touch it.
class FragmentLayouts {
 public:
  [[nodiscard]] bool has(const ir::Buffer& buffer) const { return layouts_.contains(buffer.storage()); }
  /// In the shape of `buffer`, which may be a view.
  [[nodiscard]] Fragment of(const ir::Buffer& buffer) const;
  /// The first layout given to a fragment stays.
  void settle(const ir::Buffer& buffer, const Fragment& layout);
  /// Names the statement that decides the layouts settled from now on.
  void set_cause(Span span) { cause_ = span; }
  [[nodiscard]] Span cause_of(const ir::Buffer& buffer) const { return causes_.at(buffer.storage()); }
  [[nodiscard]] const std::map<ir::Buffer, Fragment>& all() const { return layouts_; }

  /// The loop layout that follows the accessed fragment, if the access is a shifted, permuted or
  /// reshaped window on it and all its threads are in `team`.
  [[nodiscard]] std::optional<Fragment> follow(const FragmentAccess& access, const ir::Exprs& vars,
                                               const layout::Shape& extents, ThreadRange team) const;
  /// The register that serves the access, in terms of the loop's `Fragment::reg()` and the serial
  /// variables. Nothing if the elements are not where the loop needs them.
  [[nodiscard]] std::optional<ir::Expr> find_register(const FragmentAccess& access, const ir::Exprs& vars,
                                                      const Fragment& loop) const;

 private:
  std::map<ir::Buffer, Fragment> layouts_;
  std::map<ir::Buffer, Span> causes_;
  Span cause_;
};

/// The layout in which a loop would have just the elements it touches, if that is the whole fragment.
[[nodiscard]] std::optional<Fragment> projection(const FragmentAccess& access, const ir::Exprs& vars,
                                                 const Fragment& loop);

struct Site;
/// Gives the layout for a loop that nothing constrains.
using Guess = std::function<Fragment()>;

/// Loop layouts worth trying, best first: the user's own, or else those that follow a fragment. If there is
/// none and `guess` is given, one other: the layout that a reducer asks for, that of another tile of this
/// shape, or the guess.
[[nodiscard]] std::vector<Fragment> candidate_layouts(const ir::Parallel& loop,
                                                      const std::vector<FragmentAccess>& accesses,
                                                      const FragmentLayouts& layouts, const Site& site,
                                                      const Guess& guess);

/// The layout that deals a loop's iterations to the threads in row-major order, a vector at a time.
[[nodiscard]] Fragment in_order(const ir::Parallel& loop, ThreadRange team, const Chip& chip);

/// The `T.PartialFragment` of the reducer that the loop adds its rows to; null if there is none.
[[nodiscard]] const ir::LayoutMap* partials_of(const ir::Parallel& loop, const ir::Kernel& kernel);

/// How many neighbouring iterations one access of a tensor could serve, as far as the constants in its offset
/// tell.
[[nodiscard]] int64_t aligned_iterations(const ir::Parallel& loop, const ir::Buffer& tensor,
                                         const ir::Exprs& indices);

/// How many neighbouring iterations each thread should take to make 16-byte accesses.
[[nodiscard]] int64_t preferred_vector_width(const ir::Parallel& loop, ThreadRange team, const Chip& chip);

}  // namespace tl::gpu
