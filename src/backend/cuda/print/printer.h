#pragma once
#include "backend/common/printer.h"
#include "backend/cuda/context.h"
#include "backend/cuda/print/shared_offsets.h"
#include "backend/cuda/tcgen05/tensor_memory.h"
#include "backend/cuda/tma/tensor_maps.h"
#include "gpu/memory/pack_shared.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {

/// A kernel after the last pass, with what the passes have worked out beside its code.
struct LoweredKernel {
  ir::Kernel kernel;
  Context context;
  Storage storage;
  gpu::SharedMemory shared;
  TensorMaps maps;
  TensorMemory tensor_memory;
  std::vector<Span> may_be_overrun;  ///< See `tile_symbols.h`.
};

/// Prints lowered kernels as one CUDA C++ file, with `#line` marks that lead back to the Python source.
class CudaPrinter : private Printer {
 public:
  /// `original` gives the shape of the block, which lowering has made one-dimensional.
  Entry add_kernel(const ir::Function& function, const ir::Kernel& original, const LoweredKernel& lowered);
  [[nodiscard]] std::string source(const target::Target& target) const;

 private:
  std::string parameter(const Entry::Argument& argument, const ir::Effects& effects, bool starts_early);
  void declare_indices(const ir::Kernel& original);
  void mark_line(const Span& span);

  [[nodiscard]] SharedOffset shared_offset(const ir::Buffer& tile, const ir::Exprs& indices) const;
  std::string operands_of(const ir::Buffer& tile, const SharedOffset& offset);
  Code shared_address(const ir::Expr& address);
  Code global_element(const ir::Buffer& tensor, const ir::Exprs& indices, bool for_cp_async = false);
  Code call_foreign(const ir::Expr& e);
  /// The name of a function that converts from or to an 8-bit float with integer operations.
  std::string define_conversion(ir::DType from, ir::DType to);

  /// The name, in `tl`, of the function for an instruction. It is defined here if no device header has it.
  std::string function_for(const ir::ExprNode& call);

  Code print(const ir::Expr& e) override;
  Code print_call(const ir::Expr& e) override;
  Code print_cast(const ir::Expr& e) override;
  Code print_narrow_float(const ir::Expr& e) override;
  Code element(const ir::Buffer& buffer, const ir::Exprs& indices) override;
  void emit(const ir::Stmt& stmt) override;
  void before(const ir::Stmt& stmt) override;
  std::string loop_pragma(const ir::For& loop) override;

  const LoweredKernel* lowered_ = nullptr;
  bool has_depth_ = false;             ///< Whether the block has a third axis.
  std::map<ir::Expr, bool> counters_;  ///< Of loops, each with whether NVRTC can be expected to write it out.
  std::set<std::string> preludes_;
  std::set<std::string> definitions_;
  std::set<std::string> conversions_;
  std::string instructions_;  ///< The definitions that `function_for` has made.
  std::map<std::string, std::string> instruction_names_;
  std::map<std::string, int> forms_named_;
  Span marked_;  ///< By the last `#line`.
};

}  // namespace tl::backend::cuda
