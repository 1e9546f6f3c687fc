#pragma once
#include "gpu/chip.h"
#include "gpu/distribute/distribute.h"
#include "gpu/layout/inference.h"

namespace tl::gpu {

/// The workings of `distribute_over_threads`. An operation whose operands are not where it needs them
/// is rewritten into copies through a temporary, which are then distributed like any other loop.
class Distributor {
 public:
  /// A reducer without a layout in `partials` is kept whole in every thread.
  Distributor(const ir::Kernel& kernel, Storage& storage, const Context& context, const Seeds& seeds,
              FragmentLayouts partials);

  // distribute.cpp
  [[nodiscard]] ir::Block distribute(const ir::Block& block, const SerialLoops& around);
  /// Tells each wait for asynchronous MMAs, in the distributed code, what it makes safe to touch.
  [[nodiscard]] ir::Block name_awaited_operands(const ir::Block& distributed) const;
  /// Fragments that do not work in registers, and must move to shared memory. If there are any, the result is
  /// void.
  [[nodiscard]] const std::map<ir::Buffer, Span>& demoted() const { return demoted_; }
  /// The loops that had to take a fragment through shared memory.
  [[nodiscard]] const std::vector<const ir::StmtNode*>& detours() const { return detours_; }
  [[nodiscard]] const FragmentLayouts& layouts() const { return layouts_; }
  /// For each reducer where there is one, a layout with just the elements that each thread adds to.
  [[nodiscard]] FragmentLayouts smallest_partials() const;

 private:
  /// One `Accumulate`, and the layout of its loop if that has one.
  struct Contribution {
    FragmentAccess access;
    ir::Exprs vars;
    std::optional<Fragment> loop;
  };

  /// A serial loop around the statement that is being distributed.
  struct OpenLoop {
    ir::Stmt stmt;
    ir::Block before;  ///< Copies to shared memory of fragments that it only reads.
    std::map<ir::Buffer, ir::Buffer> copies;
    std::optional<ir::Effects> effects;  ///< Found when they are first needed.
  };

  /// The register expression of each access of a loop, by buffer and indices.
  using Served = std::map<std::pair<ir::Buffer, ir::Exprs>, ir::Expr>;

  // distribute.cpp
  [[nodiscard]] ir::Block distribute_scalar(const ir::Stmt& stmt, const SerialLoops& around);
  /// Turns the addresses of fragments that calls take into addresses of the thread's registers.
  [[nodiscard]] ir::Stmt point_to_registers(const ir::Stmt& stmt);
  /// The array of a fragment's registers, or of a reducer's partial results.
  const ir::Buffer& registers(const ir::Buffer& fragment);
  [[nodiscard]] ir::Block in_registers(const ir::Block& block, const Served& served, const ir::Expr& reg);
  /// Both append the allocation to `out`.
  ir::Buffer new_fragment(std::string name, ir::DType dtype, const Fragment& layout, const Site& site,
                          ir::Block& out);
  ir::Buffer new_shared(std::string name, ir::DType dtype, const ir::Exprs& shape, const Site& site,
                        ir::Block& out);
  void copy(const ir::Region& from, const ir::Region& to, const Site& site, ir::Block& out);
  /// Copies a region of a fragment to a new shared tile.
  ir::Region spill(const ir::Region& region, std::string_view reason, const Site& site, ir::Block& out);

  /// The same for a whole fragment that is only read, made once before the loops that do not change it.
  ir::Buffer spill_early(const ir::Buffer& fragment, std::string_view reason, const Site& site,
                         ir::Block& out);

  /// `body`, for those of the site's threads that are in `threads`.
  [[nodiscard]] ir::Stmt lowered(ir::Block body, ThreadRange threads, const Site& site) const;

  // loops.cpp
  [[nodiscard]] ir::Block distribute_loop(const ir::Parallel& loop, const Site& site);
  [[nodiscard]] ir::Block stage(const ir::Parallel& loop, const std::set<ir::Buffer>& staged,
                                const Site& site);
  [[nodiscard]] ir::Stmt run_in_layout(const ir::Parallel& loop, const Fragment& layout, Served served,
                                       bool writes_fragments, const Site& site);

  [[nodiscard]] ir::Stmt run_in_order(const ir::Parallel& loop, const Site& site);

  // gemm.cpp
  [[nodiscard]] ir::Block distribute_gemm(const ir::Gemm& gemm, const Site& site);

  // copies.cpp
  [[nodiscard]] ir::Block distribute_tensor_copy(const ir::Copy& copy, const Site& site);

  // reductions.cpp
  /// Notes the loop's contributions to reducers, and adds their registers to `served`.
  void serve_reducers(const ir::Parallel& loop, const std::optional<Fragment>& layout, const Site& site,
                      Served& served);
  [[nodiscard]] ir::Block distribute_reduce(const ir::Reduce& reduce, const Site& site);
  [[nodiscard]] ir::Block finish_reducer(const ir::FinishReducer& finish, const Site& site);
  /// Reduces `value(register)`, laid out as `source`. False if the layout is too irregular.
  bool reduce_registers(const ir::Reduce& reduce, const Fragment& source,
                        const std::function<ir::Expr(const ir::Expr&)>& value, const Site& site,
                        ir::Block& out);

  const ir::Kernel& kernel_;
  Storage& storage_;
  const Context& context_;
  analysis::Divergence divergence_;
  FragmentLayouts layouts_;
  const FragmentLayouts placed_partials_;
  FragmentLayouts partials_;
  std::vector<Contribution> contributions_;
  std::map<ir::Buffer, ir::Buffer> registers_;
  std::map<ir::Buffer, Span> demoted_;
  std::set<ir::Buffer> being_staged_;
  int spills_ = 0;
  bool is_prefetching_ = false;
  std::vector<const ir::StmtNode*> detours_;
  std::vector<OpenLoop> open_loops_;
  /// The address of each array and tile that asynchronous GEMMs use, with the threads that started them.
  std::vector<std::pair<ThreadRange, ir::Expr>> running_;
};

}  // namespace tl::gpu
