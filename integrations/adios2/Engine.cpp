// An ADIOS2 plugin engine that writes through a tap. See docs/adios2.md.

#include "Internals.h"
#include "Iterations.h"
#include "Refusal.h"
#include "Sharing.h"
#include "Streams.h"
#include "runtime/support/Readable.h"

#include <adios2/plugin/PluginEngineInterface.h>
#include <algorithm>
#include <bit>
#include <cerrno>
#include <complex>
#include <cstdio>
#include <unistd.h>
#include <utility>

using adios2::Dims;
using adios2::ShapeID;

namespace ds::adios {
namespace {

/// What the tap stores a T as.
template <class T>
struct Stored {
  using Scalar = T;
  static constexpr size_t count = 1;
};
template <class T>
struct Stored<std::complex<T>> {
  using Scalar = T;
  static constexpr size_t count = 2;
};
template <>
struct Stored<std::string> : Stored<char> {};

template <class T, class Scalar = typename Stored<T>::Scalar>
ds_type typeOf(const std::string &name) {
  constexpr int width = std::countr_zero(sizeof(Scalar));
  if (std::is_same_v<Scalar, long double>)
    throw Refusal("'" + name +
                  "' is long double, which cannot be stored; the parameter "
                  "Skip leaves it out");
  if (std::is_same_v<Scalar, char>)
    return DS_CHAR;
  if (std::is_floating_point_v<Scalar>)
    return sizeof(Scalar) == sizeof(float) ? DS_F32 : DS_F64;
  return ds_type((std::is_signed_v<Scalar> ? DS_I8 : DS_U8) + width);
}

template <class T>
Value valueOf(const std::string &name, const T *data, size_t count) {
  return {typeOf<T>(name),
          count * Stored<T>::count,
          {reinterpret_cast<const char *>(data), count * sizeof(T)}};
}

/// openPMD-api has this type for a mesh's `position`, however it was given.
Value valueOf(const std::string &name, const long double *data, size_t count) {
  return valueOf(name, std::vector<double>(data, data + count).data(), count);
}

Value valueOf(const std::string &, const std::string *lines, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i)
    text += (i ? "\n" : "") + lines[i];
  return Value::ofText(text);
}

/// Fills in what a definition leaves out, and puts the dimensions in C order.
void normalize(const std::string &name, Variable &variable,
               const adios2::Box<Dims> &memory, bool columnMajor) {
  Block &block = variable.blocks.front();
  size_t dims = block.count.size();
  if (variable.kind == ShapeID::GlobalArray &&
      (dims != variable.shape.size() || dims != block.start.size()))
    throw Refusal("'" + name + "' is put with no selection");
  if (variable.kind != ShapeID::GlobalArray)
    block.start.assign(dims, 0);
  block.below = block.above = Dims(dims, 0);

  const auto &[first, extent] = memory;
  for (size_t d = 0; d < dims && !extent.empty() && block.cells(); ++d) {
    if (extent.size() != dims || first.size() != dims ||
        first[d] + block.count[d] > extent[d])
      throw Refusal("the block of '" + name +
                    "' does not lie in its memory selection");
    block.below[d] = first[d];
    block.above[d] = extent[d] - first[d] - block.count[d];
  }
  if (columnMajor)
    for (Dims *each : {&variable.shape, &block.start, &block.count,
                       &block.below, &block.above})
      std::ranges::reverse(*each);
}

void addInnermostDimension(Variable &variable, size_t extent) {
  Block &block = variable.blocks.front();
  if (!variable.shape.empty())
    variable.shape.push_back(extent);
  block.count.push_back(extent);
  for (Dims *each : {&block.start, &block.below, &block.above})
    each->push_back(0);
}

/// Returns whether it is on a GPU.
bool checkMemory(const std::string &name, const void *data) {
  if (isReadable(data))
    return false;
  if (!ds_is_on_device(data))
    throw Refusal(
        "'" + name +
        "' is put from memory that the processor cannot read, and "
        "that is no NVIDIA GPU's; copy it to the host first, or leave "
        "it out with the parameter Skip");
  return true;
}

class Engine final : public adios2::plugin::PluginEngineInterface {
public:
  Engine(adios2::IO io, const std::string &name, adios2::Mode mode)
      : PluginEngineInterface(io, name, mode), options(io),
        appends(mode == adios2::Mode::Append) {
    if (mode != adios2::Mode::Write && mode != adios2::Mode::Append)
      throw Refusal("the IO '" + io.Name() +
                    "' is opened for reading, but this engine only writes; its "
                    "steps are HDF5 files in the output folder");
    checkLayout();
  }

  ~Engine() override {
    // What it deferred may be gone by now.
    if (step)
      std::fprintf(stderr,
                   "ds-adios2: warning: the last step of '%s' is lost, since "
                   "its engine was not closed\n",
                   options.stream.c_str());
    stopExpecting();
  }

  adios2::StepStatus BeginStep(adios2::StepMode, float) override {
    if (std::exchange(begun, true))
      throw Refusal("BeginStep is called twice, with no EndStep");
    openStep();
    return adios2::StepStatus::OK;
  }

  void EndStep() override {
    if (!step)
      throw Refusal("EndStep is called with no BeginStep");
    // Whatever fails, the next step starts afresh.
    std::unique_ptr<Step> ending = std::move(step);
    begun = false;
    ++stepsEnded;
    stopExpecting();
    Contents &contents = ending->contents;
    for (const auto &[name, details] : m_IO.AvailableAttributes())
      if (!isSkipped(name) && !stream->series.isPast(name))
        addAttribute(contents, name);
    if (options.collective.value_or(stream->isCollective || !stream->written))
      addWhatOthersHave(contents);

    if (isOpenPmd(contents)) {
      stream->written = true;
      stream->series.add(stream->outlet, options, std::exchange(contents, {}));
      return stream->series.writeReady();
    }
    // openPMD-api ends a step even in a file to which it has written nothing.
    if (options.isOpenPmdApi && contents.variables.empty())
      return stream->series.writeReady();
    int64_t number = takeStepNumber();
    if (!std::exchange(stream->written, true) && communicator->rank() == 0)
      warnOfUnusedPatterns();
    ending->write(number);
  }

  /// As in BP5: that of the last BeginStep, counted from this Open.
  size_t CurrentStep() const override {
    return step || !stepsEnded ? stepsEnded : stepsEnded - 1;
  }

  size_t Steps() const override { return stepsEnded; }

  void PerformPuts() override {
    if (step)
      step->performPuts();
  }

  void DoClose(int) override {
    // With no BeginStep a file is one step, even for a rank that put nothing.
    // But an append to which no rank has put anything adds none.
    bool hasPut = bool(step);
    if (stepsEnded && isEndStepCollective())
      hasPut = communicator->onAnyRank(hasPut);
    if (hasPut || !stepsEnded) {
      openStep();
      if (stepsEnded || !appends || communicator->onAnyRank(hasPut))
        EndStep();
      else
        step.reset();
    }
    stopExpecting();
    stream->series.writeReady();
    if (options.flushOnClose.value_or(true))
      check(ds_flush(stream->outlet.handle));
    stream.reset();
  }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define DS_PUTS(T)                                                             \
  void DoPutSync(adios2::Variable<T> variable, const T *data) override {       \
    put(variable, data, false);                                                \
  }                                                                            \
  void DoPutDeferred(adios2::Variable<T> variable, const T *data) override {   \
    put(variable, data, true);                                                 \
  }
  ADIOS2_FOREACH_STDTYPE_1ARG(DS_PUTS)

#define DS_SPANS(T)                                                            \
  void DoPut(adios2::Variable<T> variable, adios2::Variable<T>::Span &span,    \
             bool initialize, const T &value) override {                       \
    size_t count = variable.SelectionSize();                                   \
    auto *memory = static_cast<T *>(                                           \
        openStep().reserve(variable.Name(), describe(variable)));              \
    if (initialize)                                                            \
      std::fill_n(memory, count, value);                                       \
    pointSpanAt(span, memory, count);                                          \
  }
  ADIOS2_FOREACH_PRIMITIVE_STDTYPE_1ARG(DS_SPANS)
  // NOLINTEND(bugprone-macro-parentheses)

private:
  Step &openStep() {
    if (!stream) {
      communicator.emplace(m_IO);
      options.setFile(communicator->file);
      stream = leaseStream(communicator->rank(), communicator->size(), options);
      expected = options.fileNumber;
      if (expected)
        stream->series.expect(*expected);
    }
    if (!step)
      step = std::make_unique<Step>(stream->outlet, options);
    return *step;
  }

  void stopExpecting() {
    if (expected)
      stream->series.forget(*expected);
    expected.reset();
  }

  bool isEndStepCollective() const {
    return options.collective.value_or(stream->isCollective) ||
           !options.stepVariable.empty();
  }

  /// A variable's attributes are left out with it.
  bool isSkipped(const std::string &attribute) const {
    return matches(options.skip, attribute) ||
           matches(options.skip, attribute.substr(0, attribute.rfind('/')));
  }

  /// Collective. If the ranks were alike in the first step, it is the last
  /// time.
  void addWhatOthersHave(Contents &own) {
    if (communicator->size() == 1)
      return;
    Contents all = describeAllRanks(own, *communicator);
    size_t had = own.attributes.size() + own.variables.size();
    bool isSeries = isOpenPmd(all);
    // A series has one value of each, though ranks may differ in its `date`.
    if (isSeries)
      std::swap(own.attributes, all.attributes);
    own.attributes.merge(all.attributes);
    if (isSeries || !own.variables.empty())
      own.variables.merge(all.variables);
    if (!stream->written)
      stream->isCollective = communicator->onAnyRank(
          isSeries || own.attributes.size() + own.variables.size() > had);
  }

  template <class T>
  Variable describe(const adios2::Variable<T> &variable) const {
    std::string name = variable.Name();
    Variable described = {variable.ShapeID(), typeOf<T>(name),
                          sizeof(typename Stored<T>::Scalar),
                          Stored<T>::count > 1};
    Block &block = described.blocks.emplace_back();
    if (described.kind == ShapeID::GlobalArray ||
        described.kind == ShapeID::JoinedArray)
      described.shape = variable.Shape();
    block.start = variable.Start();
    block.count = variable.Count();
    if (block.count.empty() && described.kind != ShapeID::GlobalArray)
      block.count = {1};
    normalize(name, described, memorySelection(variable), isColumnMajor(m_IO));
    if (described.isComplex)
      addInnermostDimension(described, Stored<T>::count);
    return described;
  }

  template <class T>
  void put(const adios2::Variable<T> &variable, const T *data, bool deferred) {
    Step &open = openStep();
    std::string name = variable.Name();
    bool isGlobalValue = variable.ShapeID() == ShapeID::GlobalValue;
    if constexpr (std::is_integral_v<T>)
      if (isGlobalValue && name == options.stepVariable)
        givenStep = std::to_string(*data);
    if (matches(options.skip, name))
      return;
    bool isOnDevice = variable.SelectionSize() > 0 && checkMemory(name, data);
    if (isGlobalValue) {
      T copy{};
      if (isOnDevice)
        check(ds_copy(stream->outlet.handle, &copy, std::exchange(data, &copy),
                      sizeof(T)));
      open.contents.values[name] = valueOf(name, data, 1);
      return;
    }

    Variable described = describe(variable);
    Block &block = described.blocks.front();
    block.data = reinterpret_cast<const std::byte *>(data);
    block.isOnDevice = isOnDevice;
    block.deferred = deferred && described.kind != ShapeID::LocalValue;
    // ADIOS2 has no arrays of strings, so this is a local value.
    if constexpr (std::is_same_v<T, std::string>) {
      block.data = reinterpret_cast<const std::byte *>(data->data());
      block.count = {data->size()};
    }
    open.put(name, std::move(described));
  }

  void addAttribute(Contents &contents, const std::string &name) {
    std::string type = m_IO.AttributeType(name);
#define DS_ATTRIBUTE(T)                                                        \
  if (type == adios2::GetType<T>()) {                                          \
    auto data = m_IO.InquireAttribute<T>(name).Data();                         \
    contents.attributes[name] = valueOf(name, data.data(), data.size());       \
    return;                                                                    \
  }
    ADIOS2_FOREACH_ATTRIBUTE_STDTYPE_1ARG(DS_ATTRIBUTE)
  }

  /// Goes on after the steps that earlier launches have left. Collective.
  void findEnd() {
    std::string answer = "0";
    if (int64_t last = -1, furthest = -1; communicator->rank() == 0)
      answer =
          ds_get_last_step(stream->outlet.handle, &last, &furthest) == DS_OK
              ? std::to_string(stepsToKeep(last + 1, furthest + 1))
              : "";
    answer = communicator->fromFirstRank(answer);
    if (answer.empty())
      throw Refusal("rank 0 cannot tell which step to append after");
    stream->nextStep = std::strtoll(answer.c_str(), nullptr, 10);
  }

  /// As BP5 has it, but the application may go on from a checkpoint that the
  /// launch before had gone back behind.
  int64_t stepsToKeep(int64_t steps, int64_t mostSteps) const {
    int64_t wanted = options.appendAfterSteps;
    if (wanted < 0)
      return std::max<int64_t>(steps + 1 + wanted, 0);
    return wanted <= mostSteps ? wanted : steps;
  }

  int64_t takeStepNumber() {
    if (options.stepVariable.empty()) {
      if (appends && !stream->written && !options.firstStep)
        findEnd();
      return stream->nextStep++;
    }
    // Often the first rank alone puts a global value.
    std::string given =
        communicator->fromFirstRank(std::exchange(givenStep, ""));
    if (given.empty())
      throw Refusal("StepVariable is '" + options.stepVariable +
                    "', but rank 0 put no global integer of that name in this "
                    "step");
    return std::strtoll(given.c_str(), nullptr, 10);
  }

  void warnOfUnusedPatterns() {
    auto defined = m_IO.AvailableVariables(true);
    for (const std::string &pattern : options.records.value_or(Patterns()))
      if (std::ranges::none_of(defined, [&](const auto &variable) {
            return matches({pattern}, variable.first);
          }))
        std::fprintf(stderr,
                     "ds-adios2: warning: Records has '%s', but the IO '%s' "
                     "has no such variable so far\n",
                     pattern.c_str(), m_IO.Name().c_str());
  }

  Options options;
  const bool appends;
  std::optional<Communicator> communicator;
  std::shared_ptr<Stream> stream;
  /// A put opens one too, with no BeginStep.
  std::unique_ptr<Step> step;
  /// The iteration that later ones wait for, while this file is open.
  std::optional<int64_t> expected;
  bool begun = false;
  size_t stepsEnded = 0;
  std::string givenStep;
};

} // namespace
} // namespace ds::adios

// NOLINTBEGIN(readability-identifier-naming,performance-unnecessary-value-param)
extern "C" {

// ADIOS2 2.12 passes no communicator here, even when it is built with MPI.
[[gnu::visibility("default")]] adios2::plugin::PluginEngineInterface *
EngineCreate(adios2::IO io, const std::string &name, adios2::Mode mode) {
  return new ds::adios::Engine(io, name, mode);
}

[[gnu::visibility("default")]] void
EngineDestroy(adios2::plugin::PluginEngineInterface *engine) {
  delete engine;
}
}
// NOLINTEND(readability-identifier-naming,performance-unnecessary-value-param)
