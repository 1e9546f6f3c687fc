#pragma once
#include "lang/builder.h"

/// Subscripts, attributes and unpacking of buffers, slices and expressions.
namespace tl::lang {

/// `base[key]`: an element, or a region if the key has a slice.
[[nodiscard]] Value subscript(Builder& b, const Value& base, const Value& key);
/// Stores to a slice or a vector of elements. Every lane is read before any is written.
void store_lanes(Builder& b, const Value& places, const Value& value);
/// `base[key] = value`.
void store_subscript(Builder& b, const Value& base, const Value& key, const Value& value);
/// Stores to the place that the `Load` expression `element` reads.
void store(Builder& b, const ir::Expr& element, const Value& value);
/// Assigning a number to an item of a list or dict that is a `T.alloc_var` stores to it. False for other
/// items.
bool store_if_variable(Builder& b, const Value& item, const Value& value);

/// `base.name`, for data; methods are operations (`find_method`). Nothing if there is no such attribute.
[[nodiscard]] std::optional<Value> attribute(const Value& base, std::string_view name);
/// What `(a, b) = value` or a Python loop sees in a buffer, expression or construct.
[[nodiscard]] List unpack(Builder& b, const Value& value);

/// What stands for a buffer or a slice here: a finished reducer's result, a view with the strides and offset
/// that memory now gives it, or else itself.
[[nodiscard]] ir::Region current_form(Builder& b, const ir::Region& region);
[[nodiscard]] ir::Buffer current_form(Builder& b, const ir::Buffer& buffer);
/// TileLang's name for where the buffer lives: `shared.dyn`, `local.fragment`.
[[nodiscard]] std::string_view scope_name(const ir::Buffer& buffer);

}  // namespace tl::lang
