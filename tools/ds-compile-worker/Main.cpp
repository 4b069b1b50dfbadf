// Answers a CompileWorker's requests on standard input, until that closes.

#include "compiler/Compiler.h"
#include "runtime/net/Channel.h"
#include "runtime/pipeline/CompileRequests.h"

#include <unistd.h>

using namespace ds;

namespace {

Expected<Bytes> answer(const compile::Check &request) {
  Expected<CheckedProgram> checked = checkProgram(request.program);
  return checked ? Expected<Bytes>(encode(*checked)) : checked.error();
}

Expected<Bytes> answer(const compile::MakeSchedule &request) {
  return compileSchedule(request.source, request.target);
}

Expected<Bytes> answer(const KernelRequest &request) {
  return compileKernel(request);
}

Expected<Bytes> answer(const compile::MakeSpecializer &request) {
  return compileSpecializer(request.program, request.target);
}

} // namespace

int main() {
  Channel channel(FileDescriptor(STDIN_FILENO), Session::Role::Server,
                  Secret{});
  while (Expected<Bytes> frame = channel.awaitFrame(Instant::max())) {
    Expected<compile::Request> request =
        decode<compile::Request>(*frame, "compile request");
    Expected<Bytes> result =
        request ? std::visit([](const auto &held) { return answer(held); },
                             *request)
                : request.error();
    channel.send(encode(result ? compile::Reply{*result}
                               : compile::Reply{{},
                                                result.error().message,
                                                result.error().located}));
  }
  return 0;
}
