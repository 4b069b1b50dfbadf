#include "test/compiler/support/Harness.h"

#include "runtime/support/Files.h"

#include "runtime/model/Marshal.h"
#include <fstream>

#include <sys/mman.h>
#include <unistd.h>

namespace ds::test {

FencedBytes::FencedBytes(size_t sizeBytes) {
  size_t pageBytes = sysconf(_SC_PAGESIZE);
  size_t usable = alignUp(sizeBytes, pageBytes);
  void *start = mmap(nullptr, usable + pageBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // QEMU refuses to protect no bytes.
  if (start == MAP_FAILED ||
      (usable > 0 && mprotect(start, usable, PROT_READ | PROT_WRITE) != 0))
    throw std::bad_alloc();
  mapping.reset(start, [=](void *pages) { munmap(pages, usable + pageBytes); });
  first = static_cast<std::byte *>(start) + usable - sizeBytes;
}

Block &Block::add(const Field &field, ByteSpan packed, uint64_t gapBytes) {
  size_t size = field.recordBytes();
  count = packed.size() / size;
  layout.push_back({field, size + gapBytes});
  std::byte *first =
      memory.emplace_back(count ? count * (size + gapBytes) - gapBytes : 0)
          .data();
  for (uint64_t i = 0; i < count; ++i)
    std::memcpy(first + i * (size + gapBytes), &packed[i * size], size);
  fields.push_back(count ? first : nullptr);
  return *this;
}

BlockInput Block::asInput() const {
  // A block may have records but no fields.
  BlockInput input;
  input.setRecords("", count);
  for (size_t i = 0; i < layout.size(); ++i)
    input.add(layout[i].field, *input.recordsOf(""),
              {layout[i].strideBytes, {fields[i]}});
  input.attributes = Attributes(attributes);
  return input;
}

ServiceProgram chainOf(const std::vector<std::string> &sources) {
  ServiceProgram program{"service"};
  for (const std::string &text : sources) {
    std::string name(1, char('a' + program.operators.size()));
    program.operators.push_back({name, {name + ".ds", text}});
  }
  return program;
}

Target scalarTarget() {
  std::string triple = hostTarget().triple;
  if (triple.starts_with("x86"))
    return {triple, "x86-64"};
  return {triple, "generic", "-neon"};
}

Bytes compile(const KernelRequest &request) {
  const char *folder = std::getenv("DS_STORED_KERNELS");
  if (!folder)
    return orThrow(compileKernel(request));
  static const Target host = hostTarget();
  KernelRequest emulated = request;
  if (request.target == host)
    emulated.target = {host.triple, "skylake-avx512"};
  Path file = Path(folder) / std::to_string(checksum(encode(emulated)));
  if (host.features.find("+avx512f") != std::string::npos)
    if (Expected<std::string> stored = readFile(file, UINT32_MAX))
      return copyBytes(stored->data(), stored->size());
  Bytes image = orThrow(compileKernel(emulated));
  std::ofstream(file).write(reinterpret_cast<const char *>(image.data()),
                            std::ssize(image));
  return request.target == host ? orThrow(compileKernel(request)) : image;
}

std::shared_ptr<const Kernel> build(const KernelRequest &request) {
  return orThrow(Kernel::load(compile(request)));
}

std::vector<Outcome> run(const Kernel &kernel, const Block &block,
                         std::span<const ParamSet> params) {
  return run(kernel, block.placed(block.asInput()), params);
}

std::vector<Outcome> run(const Kernel &kernel, const KernelInput &input,
                         std::span<const ParamSet> params) {
  std::vector<FencedBytes> memory;
  std::vector<ServiceCall> calls;
  for (size_t service = 0; service < params.size(); ++service) {
    calls.push_back({&params[service]});
    for (const Field &field : kernel.outputFields(service)) {
      uint64_t room = alignUp(kernel.maxKept(service, input.block->records()) *
                                  field.recordBytes(),
                              columnAlignment);
      calls.back().columns.push_back(memory.emplace_back(room).data());
      // Real columns come from a pool, and are not zeroed.
      std::memset(memory.back().data(), 0xA5, room);
    }
  }

  std::vector<Outcome> outcomes;
  for (ServiceResult &result : kernel.run(input, calls)) {
    size_t service = outcomes.size();
    Outcome &outcome =
        outcomes.emplace_back(Outcome{kernel.outputFields(service)});
    if (result.fault) {
      outcome.fault = result.fault->message;
      continue;
    }
    outcome.kept = result.kept;
    outcome.pattern = result.pattern;
    outcome.sieve = result.sieve;
    outcome.features = std::move(result.features);
    for (size_t i = 0; i < outcome.fields.size(); ++i) {
      outcome.columns.push_back(
          copyBytes(calls[service].columns[i],
                    result.kept * outcome.fields[i].recordBytes()));
      if (result.checksums.at(i) != checksum(outcome.columns[i]))
        throw std::runtime_error("wrong checksum of " + outcome.fields[i].name);
    }
  }
  return outcomes;
}

Outcome run(const ServiceProgram &program, const Block &block,
            const Target &target) {
  CheckedProgram checked = orThrow(checkProgram(program));
  return run(*build({{checked.program}, block.layout, target}), block,
             {&checked.params, 1})[0];
}

} // namespace ds::test
