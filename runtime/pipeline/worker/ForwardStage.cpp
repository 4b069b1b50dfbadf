// Writes each step to another staging area, as the one rank of an application.
#include "runtime/exec/ColumnSpill.h"
#include "runtime/pipeline/Preflight.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Warnings.h"
#include "runtime/tap/Tap.h"

#include <algorithm>

namespace ds {
namespace {

class ForwardStage final : public StageExecutor {
public:
  ForwardStage(Config config, std::string stream)
      : config(std::move(config)), name(std::move(stream)) {}
  ~ForwardStage() override { hangUp(); }

  Expected<WorkResult> perform(const Assignment &work) override {
    const InputFile &file = work.inputs[0];
    Expected<StepReader> reader = StepReader::open(file);
    if (!reader)
      return reader.error();
    // A copy, since nothing may be sent that turns out to be damaged.
    ColumnSpill spill(work.task.output.state());
    Expected<Part> whole = spill.copy(reader->page(std::nullopt));
    if (Status read = whole ? reader->pagesWereRead() : whole.error(); !read)
      return read.error();

    // A tap's steps must rise.
    if (tap && work.task.step <= stream.lastStep)
      hangUp();
    if (Status connected = tap ? Status() : connect(); !connected)
      return connected.error();
    // Each file has all its attributes, so none may last from the one before.
    if (std::vector<Attribute> held = stream.lasting.attributes().all();
        std::ranges::any_of(held, [&](const Attribute &each) {
          return !file.attributes.find(each.name);
        }))
      stream.lasting = {};
    OpenStep step(work.task.step, /*rank=*/0, file.fields.size(),
                  stream.lasting.attributes());
    step.input = BlockInput(*whole, {});
    for (const auto &[attribute, type, value] : file.attributes.all())
      if (Status added = step.addAttribute(attribute, type, value.data(),
                                           value.size() / sizeOf(type));
          !added)
        return added.error();
    Status sent = tap->write(stream, std::move(step));
    if (sent = sent ? tap->flush() : sent; !sent)
      return sent.error();
    return WorkResult{.summary = file.summary(name)};
  }

private:
  Status connect() {
    auto fresh = std::make_unique<Tap>(config, 0, 1);
    Status started = fresh->start();
    Expected<StreamPosition> opened =
        started ? fresh->open(name) : started.error();
    if (!opened)
      return opened.error();
    stream = std::move(*opened);
    tap = std::move(fresh);
    return {};
  }

  void hangUp() {
    stream = {};
    if (Status finished = tap ? tap->finish() : Status(); !finished)
      report(finished.error());
    tap.reset();
  }

  const Config config;
  const std::string name;
  std::unique_ptr<Tap> tap;
  StreamPosition stream;
};

} // namespace

MadeExecutor makeForward(const WorkerSetup &setup) {
  Expected<Config> config =
      configOf(std::get<action::Forward>(setup.stage.action), setup.output);
  if (!config)
    return config.error();
  return {std::make_unique<ForwardStage>(*config, setup.stage.name())};
}

} // namespace ds
