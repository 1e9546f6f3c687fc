#include "lsp/estimates.h"

#include <algorithm>

#include "lsp/child.h"
#include "lsp/json.h"

namespace tl::lsp {
namespace {

constexpr int kMostSeconds = 60;
constexpr size_t kMostKnown = 4096;

std::string request_for(const ide::Build& build) {
  Json kernels = Json::array();
  for (const auto& [symbol, threads, shared_bytes, line] : build.kernels)
    kernels.push_back(Json::array({symbol, threads, shared_bytes, line}));
  return to_line({{"file", build.file},
                  {"arch", build.arch},
                  {"fast_math", build.fast_math},
                  {"source", build.source},
                  {"plan", std::vector<uint8_t>(build.plan.begin(), build.plan.end())},
                  {"kernels", kernels}});
}

}  // namespace

std::vector<ide::Hint> Estimates::hints(const ide::Analysis& analysis) const {
  std::vector<ide::Hint> hints;
  for (const ide::PlacedBuild& placed : analysis.builds) {
    const auto found = known_.find(placed.build->key);
    if (found == known_.end()) continue;
    for (const Estimate& estimate : found->second) {
      ide::Hint hint{placed.line_now(estimate.line), ide::Hint::Kind::Kernel, "", estimate.label,
                     estimate.detail};
      for (const auto& [line, text] : estimate.advice)
        hint.detail += concat("\nadvice: ", line ? concat("line ", placed.line_now(line), ": ") : "", text);
      if (std::ranges::count(hints, hint.line, &ide::Hint::line) == 0) hints.push_back(std::move(hint));
    }
  }
  return hints;
}

std::shared_ptr<const ide::Build> Estimates::next_in(const ide::Analysis& analysis) const {
  if (command_.empty() || thread_.joinable()) return nullptr;
  const auto found = std::ranges::find_if(
      analysis.builds, [&](const ide::PlacedBuild& placed) { return !known_.contains(placed.build->key); });
  return found == analysis.builds.end() ? nullptr : found->build;
}

void Estimates::start(const std::shared_ptr<const ide::Build>& build) {
  abandoned_ = false;
  thread_ = std::jthread([this, build, command = command_] {
    std::string reply;
    try {
      reply = first_line_of(command, request_for(*build), kMostSeconds, abandoned_);
    } catch (const std::exception&) {
      reply.clear();  // A kernel that cannot be estimated just has no estimate.
    }
    post_([this, key = build->key, reply] { finish(key, reply); });
  });
}

void Estimates::finish(size_t key, const std::string& reply) {
  thread_.join();  // Posting this call was the last thing that it did.
  if (reply.empty() && abandoned_) return;
  const Json answer = Json::parse(reply, nullptr, false);
  if (answer == "no NVRTC") return command_.clear();
  std::vector<Estimate>& estimates = known_[key];
  try {
    for (const Json& each : answer.is_array() ? answer : Json::array())
      estimates.push_back({each.at("line"), each.at("label"), each.at("detail"), each.at("advice")});
  } catch (const Json::exception&) {
    estimates.clear();
  }
  if (!estimates.empty()) on_new_();
  keys_.push_back(key);
  if (keys_.size() <= kMostKnown) return;
  known_.erase(keys_.front());
  keys_.pop_front();
}

}  // namespace tl::lsp
