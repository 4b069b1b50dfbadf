// Writes each step to another staging area, as the one rank of an application.
#include "runtime/pipeline/Preflight.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/support/Warnings.h"
#include "runtime/tap/Tap.h"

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
    OpenStep step(work.task.step, /*rank=*/0, file.fields.size());
    step.attributes = file.attributes;
    std::deque<Bytes> memory;
    for (const InputField &field : file.fields)
      if (Status put = putField(step, *reader, field, memory); !put)
        return put.error();

    // A tap's steps must rise.
    if (tap && work.task.step <= stream.lastStep)
      hangUp();
    Status sent = tap ? Status() : connect();
    if (sent)
      sent = tap->write(stream, std::move(step));
    if (sent = sent ? tap->flush() : sent; !sent)
      return sent.error();
    return WorkResult{.summary = file.summary(name)};
  }

private:
  static Status putField(OpenStep &step, const StepReader &reader,
                         const InputField &field, std::deque<Bytes> &memory) {
    const auto &[name, type, components] = field.field;
    std::vector<Patch> boxes = {wholeOf(field.shape)};
    if (field.kind == FieldKind::Grid && !field.patches.empty()) {
      boxes.clear();
      for (const RankPatch &each : field.patches)
        boxes.push_back(each.patch);
    }
    for (const Patch &box : boxes) {
      Expected<Bytes> values = loadField(reader, field, box);
      if (!values)
        return values.error();
      const void *data = memory.emplace_back(std::move(*values)).data();
      Domain domain{field.shape, {box}, {}, field.domainOf({}).ghosts};
      // Only records are put with components. The dataset is the same.
      if (components != 1) {
        domain.shape.push_back(components);
        domain.patches[0].push_back({0, components});
      }
      Status put =
          field.kind == FieldKind::Records
              ? step.addField(name, type, data, field.shape[0], components, 0)
          : field.kind == FieldKind::Array && components == 1
              ? step.addArray(name, type, data, field.shape[0])
              : step.addPatch(name, type, data, std::move(domain));
      if (!put)
        return put;
    }
    return {};
  }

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
