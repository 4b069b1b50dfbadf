// Answers a CompileWorker's requests on standard input, until that closes.

#include "compiler/Compiler.h"
#include "runtime/exec/CompileRequests.h"
#include "runtime/net/Channel.h"

#include <poll.h>
#include <thread>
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

/// In mid-request nothing else would notice that the parent had been killed.
void exitOnHangUp() {
  pollfd input{STDIN_FILENO, POLLRDHUP, 0};
  while (poll(&input, 1, -1) < 0 && errno == EINTR) {
  }
  _exit(0);
}

} // namespace

int main() {
  std::thread(exitOnHangUp).detach();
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
