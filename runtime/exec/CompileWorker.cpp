#include "runtime/exec/CompileWorker.h"

#include "runtime/config/Config.h"
#include "runtime/config/Operators.h"
#include "runtime/jit/Kernel.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <csignal>

namespace ds {
namespace {

Expected<std::chrono::seconds> compileTimeout() {
  constexpr int defaultSeconds = 60;
  std::string text = jobVariable("DS_COMPILE_TIMEOUT");
  int seconds = text.empty() ? defaultSeconds : 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds < 1)
    return Error{"$DS_COMPILE_TIMEOUT is " + quote(text) +
                 ", but must be a whole number of seconds, 1 or more"};
  return std::chrono::seconds(seconds);
}

} // namespace

Status CompileWorker::start(Instant deadline) {
  Expected<FileDescriptor> socket = process.startWithLifeline(
      {installPrefix() / DS_LIBEXEC_DIR / "ds-compile-worker"});
  if (!socket)
    return socket.error();
  if (isAbandoned) {
    stop();
    return Error{"the compiler is no longer wanted"};
  }
  // No one else can reach a socket pair, so it needs no secret.
  channel.emplace(std::move(*socket), Session::Role::Client, Secret{});
  return channel->awaitAuthentication(deadline);
}

int CompileWorker::stop() {
  channel.reset();
  process.signal(SIGKILL);
  return process.wait();
}

void CompileWorker::abandon() {
  isAbandoned = true;
  process.signal(SIGKILL);
}

Expected<Bytes> CompileWorker::exchange(ByteSpan request, Instant deadline) {
  // After a fork, the parent's worker would answer either process.
  if (!process.isRunning())
    if (Status started = start(deadline); !started)
      return started.error();
  channel->send(request);
  return channel->awaitFrame(deadline);
}

Expected<Bytes> CompileWorker::call(const compile::Request &request) {
  std::lock_guard lock(mutex);
  Expected<std::chrono::seconds> timeout = compileTimeout();
  if (!timeout)
    return timeout.error();
  Instant deadline = Clock::now() + *timeout;
  Bytes encoded = encode(request);
  Expected<Bytes> frame = exchange(encoded, deadline);
  // The process may have died of something other than this request.
  if (!frame && Clock::now() < deadline) {
    stop();
    frame = exchange(encoded, deadline);
  }
  if (!frame) {
    if (!process.isRunning())
      return frame.error();
    int status = stop();
    return Error{
        Clock::now() >= deadline
            ? "the compiler did not finish in " +
                  std::to_string(timeout->count()) + " s ($DS_COMPILE_TIMEOUT)"
            : "the compiler crashed (status " + std::to_string(status) + ")"};
  }
  Expected<compile::Reply> reply =
      decode<compile::Reply>(*frame, "compiler reply");
  if (!reply)
    return reply.error();
  if (reply->failure)
    return Error{*reply->failure, reply->located};
  return std::move(reply->result);
}

Expected<CheckedProgram> CompileWorker::check(const ServiceProgram &program) {
  Expected<Bytes> result = call(compile::Check{program});
  return result ? decode<CheckedProgram>(*result, "compiler reply")
                : result.error();
}

Expected<Bytes> CompileWorker::schedule(const OperatorSource &source) {
  return call(compile::MakeSchedule{source, hostTarget()});
}

Expected<Bytes> CompileWorker::specializer(const ServiceProgram &program) {
  return call(compile::MakeSpecializer{program, hostTarget()});
}

FusedKernel CompileWorker::fuse(const std::vector<ServiceRef> &services,
                                const Layout &layout, const Target &target,
                                const std::vector<ParamSet> &folded,
                                const std::vector<Tuning> &tunings) {
  FusedKernel fused;
  auto compile = [&](const std::vector<size_t> &chosen) -> Status {
    KernelRequest request{.layout = layout, .target = target};
    std::vector<ServiceKey> keys;
    for (size_t i : chosen) {
      keys.push_back(services[i]->key);
      request.services.push_back(services[i]->program);
      if (!folded.empty())
        request.foldedParams.push_back(folded[i]);
      if (!tunings.empty())
        request.tunings.push_back(tunings[i]);
    }
    Expected<Bytes> image = call(request);
    if (!image)
      return image.error();
    fused.services = std::move(keys);
    fused.image = std::move(*image);
    return {};
  };

  if (services.size() > 1 && compile(countTo(services.size())))
    return fused;
  // One service's mistake must not cost the others their kernel.
  std::vector<size_t> chosen;
  for (size_t i = 0; i < services.size(); ++i) {
    chosen.push_back(i);
    if (Status compiled = compile(chosen); !compiled) {
      fused.failures.emplace(services[i]->key, compiled.error());
      chosen.pop_back();
    }
  }
  return fused;
}

} // namespace ds
