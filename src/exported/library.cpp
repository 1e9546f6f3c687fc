// The inside of an exported library: it picks the build that suits a call, and runs it.
#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <memory>
#include <mutex>

#include "exported/arguments.h"
#include "exported/device/tl_contents.h"
#include "exported/tensors.h"
#include "plan/bytes.h"
#include "runtime/cpu/module.h"
#include "runtime/cpu/routines.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/module.h"
#include "runtime/cuda/workspace.h"
#include "runtime/memory.h"
#include "support/text.h"

namespace tl::exported {
namespace {

using runtime::Device;

struct NoCode : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::atomic<MustStop> must_stop = nullptr;

void poll() {
  if (must_stop.load()()) throw std::runtime_error("the call was stopped");
}

/// A build, which is made ready at its first call.
class Runner {
 public:
  explicit Runner(const Build& build) : build(build) {}

  void run(Device device, std::span<const tw_argument> given, const tw_context& context) {
    std::call_once(is_ready_, [&] { make_ready(); });
    Arguments arguments(plan_, device, given, context);
    if (fallback && !arguments.call.is_aligned()) {
      // The outputs have been allocated by now, and must not be again.
      std::vector<tw_argument> all(given.begin(), given.end());
      all.insert(all.end(), arguments.allocated.begin(), arguments.allocated.end());
      return fallback->run(device, all, {.stream = context.stream});
    }
    std::vector<runtime::Pages> on_host;
    std::deque<runtime::cuda::Workspace> on_gpu;
    for (int index = 0; index < std::ssize(plan_.tensors); ++index) {
      if (plan_.tensors[index].role != plan::Tensor::Role::Workspace) continue;
      runtime::TensorView view = arguments.wanted(index);
      const int64_t bytes = extent_in_bytes(view);
      view.data = cpu_ ? on_host.emplace_back(bytes).data()
                       : on_gpu.emplace_back(bytes, device.number, context.stream).data();
      arguments.call.give_tensor(index, view);
    }
    std::vector<runtime::ReadyLaunch> launches = arguments.call.launches();
    cpu_ ? cpu_->run(launches, must_stop ? poll : nullptr)
         : cuda_->run(launches, device.number, context.stream);
  }

  const Build& build;
  std::unique_ptr<Runner> fallback;  ///< For tensors that are not aligned.

 private:
  void make_ready() {
    plan_ = plan::from_bytes({build.plan.first, build.plan.size});
    plan_.name = build.kernel;
    if (build.device == TW_CPU) {
      cpu_.emplace(plan_, std::span(build.entries, plan_.launches.size()));
    } else {
      cuda_.emplace(plan_, std::string(build.cubin.first, build.cubin.size),
                    std::string(build.ptx.first, build.ptx.size));
    }
  }

  std::once_flag is_ready_;
  plan::Plan plan_;
  std::optional<runtime::cpu::Module> cpu_;
  std::optional<runtime::cuda::Module> cuda_;
};

struct Contents {
  std::map<std::string_view, std::deque<Runner>> kernels;
  std::vector<const char*> names;
};
/// Never freed, since another thread may still be in a call when the process ends.
Contents& contents = *new Contents;
thread_local std::string last_error;

Device device_for(const std::deque<Runner>& runners, std::span<const tw_argument> given,
                  const tw_context& context) {
  for (const tw_argument& argument : given) {
    if (argument.kind > TW_READ_ONLY_TENSOR || !argument.tensor) continue;
    return view_of({.device = argument.tensor->device, .device_number = argument.tensor->device_number})
        .device;
  }
  const bool on_cpu =
      context.device == 0
          ? std::ranges::any_of(runners, [](const Runner& each) { return each.build.device == TW_CPU; })
          : context.device == TW_CPU;
  return on_cpu ? Device() : Device{Device::Kind::Cuda, context.device_number};
}

int level_of(Device device) {
  if (device.kind == Device::Kind::Cpu) {
    static const int kLevel = runtime::cpu::supported_level();
    return kLevel;
  }
  static const std::vector<runtime::cuda::Gpu> kGpus = runtime::cuda::list_gpus();
  if (device.number < 0 || device.number >= std::ssize(kGpus))
    throw runtime::ArgumentError(concat("a tensor is on ", device, ", but there is no such GPU"));
  return kGpus[device.number].sm;
}

/// Code with the suffix `a` runs on its own chip alone, and with `f` on later ones of its family too.
bool runs_at(const Build& build, int level) {
  if (build.suffix == 'a') return build.level == level;
  return build.level <= level && (build.suffix != 'f' || build.level / 10 == level / 10);
}

std::string place_of(const Build& build) {
  if (build.device == TW_CPU) return "the CPU";
  return concat("sm_", build.level, std::string(build.suffix != 0, build.suffix));
}

Runner& best_for(Device device, std::deque<Runner>& runners) {
  Runner* best = nullptr;
  std::string wanted = to_string(device);
  for (Runner& each : runners) {
    if (each.build.device != static_cast<int>(device.kind)) continue;
    const int level = level_of(device);
    if (runs_at(each.build, level) && (!best || each.build.level > best->build.level)) best = &each;
    if (!best)
      wanted = device.kind == Device::Kind::Cpu ? "this processor" : concat(device, ", an sm_", level);
  }
  if (best) return *best;
  std::vector<std::string> places;
  for (const Runner& each : runners) {
    if (std::ranges::count(places, place_of(each.build)) == 0) places.push_back(place_of(each.build));
  }
  throw NoCode(concat('`', runners[0].build.kernel, "` has no code for ", wanted, "; it was exported for ",
                      join(places, ", ")));
}

void run(const char* name, const tw_argument* arguments, int32_t count, const tw_context& context) {
  if (name && name == kWatch && count == 1 && arguments) {
    must_stop = std::bit_cast<MustStop>(arguments->integer);
    return;
  }
  const auto kernel = contents.kernels.find(name ? name : "");
  if (kernel == contents.kernels.end())
    throw NoCode(
        concat("the library has no kernel `", name ? name : "", "`, only ", join(contents.names, ", ")));
  if (count < 0 || (count > 0 && !arguments)) throw runtime::ArgumentError("the arguments are missing");
  const std::span given(arguments, count);
  const Device device = device_for(kernel->second, given, context);
  best_for(device, kernel->second).run(device, given, context);
}

tw_status call(const char* name, const tw_argument* arguments, int32_t count, const tw_context* context) {
  const auto fail = [](tw_status status, const char* reason) {
    last_error = reason;
    return status;
  };
  try {
    run(name, arguments, count, context ? *context : tw_context{});
    return fail(TW_OK, "");
  } catch (const runtime::ArgumentError& problem) {
    return fail(TW_BAD_ARGUMENT, problem.what());
  } catch (const NoCode& problem) {
    return fail(TW_NO_CODE, problem.what());
  } catch (const std::bad_alloc&) {
    return fail(TW_FAILED, "out of memory");
  } catch (const std::exception& problem) {
    return fail(TW_FAILED, problem.what());
  }
}

}  // namespace

const tw_library* open(const Build* builds, int count) {
  for (const Build& build : std::span(builds, count)) {
    if (!contents.kernels.contains(build.kernel)) contents.names.push_back(build.kernel);
    std::deque<Runner>& runners = contents.kernels[build.kernel];
    if (build.is_fallback) {
      runners.back().fallback = std::make_unique<Runner>(build);
    } else {
      runners.emplace_back(build);
    }
  }
  static const tw_library kLibrary{TW_ABI_VERSION, static_cast<int32_t>(contents.names.size()),
                                   contents.names.data(), call, [] { return last_error.c_str(); }};
  return &kLibrary;
}

}  // namespace tl::exported
