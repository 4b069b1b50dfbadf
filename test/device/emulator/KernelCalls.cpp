// The stand-in's modules and launches. If $DS_PTXAS names NVIDIA's assembler,
// all code must pass that too.
#include "test/device/emulator/StandIn.h"
#include "test/device/emulator/Threads.h"

#include <algorithm>
#include <cstring>

using ds::test::StandIn;

namespace {

bool assembles(const std::string &text, unsigned target) {
  if (!std::getenv("DS_PTXAS"))
    return true;
  std::string command = "\"$DS_PTXAS\" -O1 -Werror -o /dev/null - -arch sm_" +
                        std::to_string(target);
  FILE *input =
      popen(command.c_str(), "w"); // NOLINT(bugprone-command-processor)
  if (input)
    std::fputs(text.c_str(), input);
  return input && pclose(input) == 0;
}

std::string rewritten(std::string text) {
  const auto &[from, to] = StandIn::instance().rewrite;
  for (size_t at = 0;
       !from.empty() && (at = text.find(from, at)) != std::string::npos;
       at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

void requireLoaded(CUmodule module, CUcontext current) {
  StandIn &own = StandIn::instance();
  own.require(std::ranges::any_of(own.modules,
                                  [&](const CUmod_st &each) {
                                    return &each == module &&
                                           each.context == current;
                                  }),
              "the module must be loaded in this context");
}

} // namespace

CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned count,
                            CUjit_option *options, void **values) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    CUmod_st made{current};
    std::string code = rewritten(static_cast<const char *>(text));
    try {
      made.code = ds::ptx::parse(code, [&](std::span<const std::byte> value) {
        auto &place = own.memory.allocate(value.size(), current);
        std::ranges::copy(value, place.bytes.get());
        return made.variables.emplace_back(place.first);
      });
    } catch (const std::exception &refusal) {
      if (count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
          options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        std::snprintf(static_cast<char *>(values[0]),
                      reinterpret_cast<size_t>(values[1]), "%s",
                      refusal.what());
      return CUDA_ERROR_INVALID_PTX;
    }
    int major = 0;
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                         0);
    own.require(int(made.code.target) / 10 <= major,
                "the code must not be for a later GPU");
    own.require(assembles(code, made.code.target), "ptxas must take the code");
    *module = &own.modules.emplace_back(std::move(made));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    requireLoaded(module, current);
    own.require(current->perThread.work.empty(), "its kernels must have ended");
    for (uint64_t variable : module->variables)
      own.memory.free(variable);
    own.modules.remove_if(
        [&](const CUmod_st &each) { return &each == module; });
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return StandIn::instance().runInContext(__func__, [&](CUcontext current) {
    requireLoaded(module, current);
    if (!module->code.kernels.contains(name))
      return CUDA_ERROR_NOT_FOUND;
    *function = &module->functions.emplace_back(
        CUfunc_st{module->code.kernels[name], current});
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction function) {
  return StandIn::instance().runInContext(__func__, [&](CUcontext) {
    *value = int(function->kernel.localBytes);
    return attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocksX, unsigned blocksY,
                        unsigned blocksZ, unsigned threadsX, unsigned threadsY,
                        unsigned threadsZ, unsigned sharedBytes,
                        CUstream stream, void **arguments, void **extra) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    const ds::ptx::Kernel &kernel = function->kernel;
    own.require(function->context == current,
                "the kernel must be of this context");
    own.require(blocksX > 0 && blocksX <= INT32_MAX && threadsX > 0 &&
                    threadsX <= kernel.mostThreads &&
                    kernel.sharedBytes <= 48 << 10,
                "the launch must fit the GPU");
    own.require(blocksY * blocksZ * threadsY * threadsZ == 1 &&
                    threadsX % 32 == 0 && sharedBytes == 0 && !extra,
                "only launches in one dimension are emulated");
    std::vector<uint64_t> words(kernel.parameters);
    for (size_t i = 0; i < words.size(); ++i)
      std::memcpy(&words[i], arguments[i], sizeof(uint64_t));
    own.enqueue(stream, current, [=, &kernel, &own] {
      ds::ptx::launch(kernel, blocksX, threadsX, words,
                      [&](uint64_t address, uint64_t size) {
                        if (std::byte *bytes =
                                own.memory.translate(address, size, current))
                          return bytes;
                        throw std::runtime_error(
                            "an address is outside the GPU's allocations");
                      });
    });
    return CUDA_SUCCESS;
  });
}
