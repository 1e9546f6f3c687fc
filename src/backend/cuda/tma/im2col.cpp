#include "backend/cuda/tma/im2col.h"

#include <numeric>

#include "analysis/knowledge.h"
#include "backend/cuda/tma/rules.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "gpu/layout/shared_layouts.h"
#include "passes/fallbacks.h"

namespace tl::backend::cuda {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Expr;
using ir::Exprs;
using ir::Stmt;

// From the documentation of `cuTensorMapEncodeIm2col` and `cp.async.bulk.tensor`, for four axes.
constexpr int64_t kFarthestCorner = 127;
constexpr int64_t kLongestStride = 8;
/// Narrower boxes would use only a part of each sector that they read.
constexpr int64_t kFewestBytesOfPixel = 32;

int64_t reach_of(const ir::Im2col& load) { return (load.window - 1) * load.dilation; }

/// The images, rows and columns of the output.
Exprs output_shape(const ir::Im2col& load) {
  const auto outputs = [&](const Expr& size) {
    return (size + (2 * load.padding - reach_of(load) - 1)) / load.stride + 1;
  };
  const Exprs& image = load.source.extents;
  return {image[0], outputs(image[1]), outputs(image[2])};
}

int64_t unbroken_columns(const ir::Im2col& load) {
  const int64_t columns = load.destination.extents.back()->integer;
  return std::gcd(columns, ir::as_int(load.source.extents.back()).value_or(columns));
}

std::string why_no_im2col(const ir::Im2col& load, const ir::Kernel& kernel, const Analyzer& known) {
  const ir::Buffer& image = load.source.buffer;
  const ir::Region& tile = load.destination;
  const std::string name = concat('`', image->name, '`');
  if (load.padding < 0 || std::max(load.padding, reach_of(load)) > kFarthestCorner ||
      load.stride > kLongestStride)
    return concat("its im2col mode takes a stride of at most ", kLongestStride,
                  ", and windows and padding that reach ", kFarthestCorner, " pixels");
  const int64_t channels = unbroken_columns(load);
  if (channels * image->dtype.bytes() % kFewestBytesOfPixel != 0)
    return concat("the channels of ", name, " and the tile's columns are not both multiples of ",
                  kFewestBytesOfPixel, " bytes");
  if (channels < tile.extents.back()->integer && (gpu::fixed_tiles(kernel).contains(tile.buffer.storage()) ||
                                                  fit_boxes(tile, channels, known).span == 0))
    return concat("the layout of `", tile.buffer->name, "` does not let it be loaded one tap at a time");
  if (ir::is_int(image_suits(load, channels, known), 0))
    return concat("the pixels of ", name, " are not contiguous and a multiple of 16 bytes apart");
  if (kernel.safe_value(image) != ir::number(0, image->dtype))
    return concat("it can pad only with zeros, and ", name, " has another safe value");
  if (!known.proves(ir::both(ir::ge(load.first_pixel, 0), ir::ge(load.first_tap, 0))))
    return "its steps may be negative";
  return "";
}

Block gather(const Stmt& load, const ir::Kernel& kernel, const Context& context, const Analyzer& known) {
  context.facts.push_back({Fact::Kind::Instruction, load->span, "", std::string(passes::fallback_of(load))});
  return passes::expand_operation(load, kernel, known);
}

}  // namespace

Block name_patch_matrices(const ir::Kernel& kernel, Context& context) {
  const auto visit = [&](const Stmt& stmt, const Analyzer& known) -> std::optional<Block> {
    const auto* load = stmt.as<ir::Im2col>();
    if (!load) return std::nullopt;
    if (const std::string obstacle = why_no_im2col(*load, kernel, known); !obstacle.empty()) {
      Block loop = gather(stmt, kernel, context, known);
      context.facts.push_back({Fact::Kind::Instruction, stmt->span, "", "no TMA: " + obstacle});
      return loop;
    }
    const ir::Buffer& image = load->source.buffer;
    const Exprs pixels = output_shape(*load);
    const Exprs shape{pixels[0] * pixels[1] * pixels[2], image->shape.back() * (load->window * load->window)};
    const ir::Buffer patches({.name = image->name,
                              .dtype = image->dtype,
                              .shape = context.known.simplify(shape),
                              .viewed = image.storage(),
                              .span = image->span});
    context.patch_matrices.emplace(patches, *load);
    const ir::Region source{
        patches, {load->first_pixel, load->first_tap}, load->destination.squeezed_extents()};
    return Block{{ir::Copy{source, load->destination, 0, {.eviction = load->eviction}}, stmt->span}};
  };
  return analysis::rewrite_knowing(kernel.body, context.known, visit);
}

Block gather_patches(const ir::Kernel& kernel, const Context& context) {
  const auto visit = [&](const Stmt& stmt, const Analyzer& known) -> std::optional<Block> {
    const auto* copy = stmt.as<ir::Copy>();
    if (!copy || !im2col_of(*copy, context) || gpu::uses_copy_engine(*copy)) return std::nullopt;
    ir::Im2col load = *im2col_of(*copy, context);
    load.destination = copy->destination;
    load.first_pixel = copy->source.origin[0];
    load.first_tap = copy->source.origin[1];
    return gather({load, stmt->span}, kernel, context, known);
  };
  return analysis::rewrite_knowing(kernel.body, context.known, visit);
}

const ir::Im2col* im2col_of(const ir::Copy& copy, const Context& context) {
  const auto found = context.patch_matrices.find(copy.source.buffer);
  return found == context.patch_matrices.end() ? nullptr : &found->second;
}

int64_t unbroken_columns(const ir::Copy& copy, const Context& context) {
  const ir::Im2col* load = im2col_of(copy, context);
  return load ? unbroken_columns(*load) : ir::as_int(shared_side(copy).extents.back()).value_or(1);
}

TensorMap::Window window_of(const ir::Im2col& load) {
  return {static_cast<int>(-load.padding), static_cast<int>(load.padding - reach_of(load)),
          static_cast<int>(load.stride)};
}

Expr image_suits(const ir::Im2col& load, int64_t channels, const Analyzer& known) {
  const Exprs& shape = load.source.extents;
  Expr condition = ir::both(strides_suit(load.source.buffer, known), ir::eq(shape[3] % channels, 0));
  for (const Expr& extent : shape) condition = ir::both(condition, ir::lt(ir::index(0), extent));
  for (const Expr& side : {shape[1], shape[2]})
    condition = ir::both(condition, ir::lt(ir::index(reach_of(load) - 2 * load.padding), side));
  return known.simplify(condition);
}

Exprs im2col_coordinates(const ir::Im2col& load, const Exprs& place) {
  const Expr& channels = load.source.extents.back();
  const Exprs pixel = ir::unflatten(place[0], output_shape(load));
  const Exprs tap = ir::unflatten(place[1], {ir::index(load.window), ir::index(load.window), channels});
  // Columns past the matrix's last are asked for as channels past the image's last, which arrive as zeros.
  const Expr exists = ir::lt(tap[0], load.window);
  return {ir::select(exists, tap[2], ir::cast(channels, tap[2]->dtype)),
          pixel[2] * load.stride - load.padding,
          pixel[1] * load.stride - load.padding,
          pixel[0],
          tap[1] * load.dilation,
          ir::min(tap[0], load.window - 1) * load.dilation};
}

}  // namespace tl::backend::cuda
