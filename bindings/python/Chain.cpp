// Runs a chain of operators on arrays in memory, for the Python package.
// Requests and replies are JSON, with arrays by their addresses. This is no
// public interface.
#include "runtime/config/Reductions.h"
#include "runtime/exec/RunStep.h"
#include "runtime/plan/Services.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/ReducedStep.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/tap/OpenStep.h"

#include <nlohmann/json.hpp>

namespace ds {
namespace {

using Json = nlohmann::json;

/// Owns the memory that its text points at.
struct Reply {
  std::string text;
  Part output;
  std::vector<Bytes> copies;

  Json lend(ScalarType type, const Json &shape, Bytes value) {
    return describe(type, shape, copies.emplace_back(std::move(value)).data());
  }
  static Json describe(ScalarType type, const Json &shape, const void *data) {
    return {{"type", type},
            {"shape", shape},
            {"address", reinterpret_cast<uintptr_t>(data)}};
  }
};

Status put(OpenStep &step, const Json &field) {
  std::string name = field.at("name"), kind = field.at("kind");
  ScalarType type = field.at("type");
  const auto *data =
      reinterpret_cast<const void *>(field.at("address").get<uintptr_t>());
  uint64_t count = field.at("count");
  if (kind == "attribute")
    return step.addAttribute(name, type, data, count);
  if (kind == "array")
    return step.addArray(name, type, data, count);
  if (kind == "records")
    return step.addField(name, type, data, count, field.at("components"),
                         field.at("stride"));
  Domain domain{{}, {Patch()}};
  for (std::array<int64_t, 5> axis : field.at("axes")) {
    domain.shape.push_back(axis[0]);
    domain.patches[0].push_back({axis[1], axis[2], axis[3], axis[4]});
  }
  return step.addPatch(name, type, data, std::move(domain));
}

Json lendParams(const ParamSet &params, Reply &reply) {
  Json list = Json::array();
  for (const Param &param : params)
    if (!param.recalls)
      list.push_back({param.op, param.name,
                      reply.lend(param.type, param.shape, param.value)});
  return list;
}

Json shapeIn(const Part &part, size_t i) {
  const Domain &set = part.setOf(i);
  Json shape = set.patches.empty()
                   ? Shape(std::max<size_t>(set.shape.size(), 1))
                   : shapeOf(set.patches[0]);
  if (part.fields[i].components > 1)
    shape.push_back(part.fields[i].components);
  return shape;
}

/// The caller's arrays, as one rank's block.
class ArraySource final : public StepSource {
public:
  explicit ArraySource(OpenStep &step)
      : input{{.step = step.step}, std::move(step.input)} {
    input.fields->attributes = Attributes(step.takeAttributes());
  }

  Layout layout() const { return input.fields->layout(); }
  std::vector<int32_t> ranks() const override { return {0}; }
  Expected<std::optional<Input>> open(int32_t, uint32_t) override {
    return std::optional(input);
  }

private:
  Input input;
};

class Chain {
public:
  Chain() { runner.holdComplaints(/*isQuiet=*/true); }

  Expected<Json> answer(const Json &request, Reply &reply) {
    Json result = Json::object();
    Status done = request.contains("operators") ? compile(request, result)
                  : request.contains("fields")  ? apply(request, result, reply)
                                                : set(request.at("params"));
    if (!done)
      return done.error();
    result["params"] = lendParams(service->params, reply);
    return result;
  }

private:
  Status compile(const Json &request, Json &result) {
    std::vector<OperatorReference> references;
    for (const Json &spelling : request.at("operators"))
      references.push_back({spelling});
    Expected<std::vector<OperatorSource>> sources =
        loadOperators(references, "");
    if (!sources)
      return sources.error();
    // Text is passed as a file, which should not show in messages.
    for (size_t i : request.at("inline")) {
      OperatorSource &source = (*sources)[i];
      source.file.path = "<" + source.name + ">";
      source.directory = absolutePath(".");
    }
    Expected<Slice> slice =
        request.at("slice").is_null()
            ? Slice()
            : Slice::parse(request["slice"].get<std::string>());
    if (!slice)
      return slice.error();
    Expected<Reduction> reduction = parseReduction(request.at("reduction"));
    if (!reduction)
      return reduction.error();
    std::string name =
                    sources->empty() ? reduction->name() : sources->back().name,
                warnings;
    ServiceProgram program{.name = name,
                           .operators = std::move(*sources),
                           .slice = *slice,
                           .reduction = *reduction};
    if (!request.at("group").is_null()) {
      Expected<std::string> group = parseGroup(request["group"]);
      if (!group)
        return group.error();
      program.group = *group;
    }
    for (const auto &binding : request.at("bind").items())
      program.bindings.push_back({binding.key(), binding.value()});
    if (!request.at("keep").is_null())
      program.keep = request["keep"].get<std::vector<std::string>>();
    Service draft{.key = {name, 1}, .program = std::move(program)};
    if (const Json &lag = request.at("lag"); !lag.is_null()) {
      if (!lag.is_number_unsigned() || lag > maxLag)
        return Error{"'lag' must be a whole number from 0 to " +
                     std::to_string(maxLag)};
      draft.setLag(lag.get<uint32_t>());
    }
    Expected<Service> checked = checkService(draft, compiler, warnings);
    if (Status ready = checked ? runner.prepare(*checked) : checked.error();
        !ready)
      return ready;
    service = std::make_shared<Service>(std::move(*checked));
    result["has_stencil"] = service->reach > 0;
    if (!warnings.empty())
      result["warnings"] = {warnings};
    return set(request.at("params"));
  }

  Status set(const Json &assignments) {
    ParamSet params = service->params;
    std::deque<ParamSet> later = laterParams;
    for (const Json &text : assignments) {
      Expected<ParamAssignment> parsed = parseParamAssignment(text);
      if (Status assigned = parsed ? assign(params, *parsed) : parsed.error();
          !assigned)
        return assigned;
      for (ParamSet &each : later)
        (void)assign(each, *parsed);
    }
    service->params = std::move(params);
    laterParams = std::move(later);
    return {};
  }

  Status apply(const Json &request, Json &result, Reply &reply) {
    OpenStep step(request.at("step"), /*rank=*/0, request["fields"].size());
    for (const Json &field : request["fields"])
      if (Status added = put(step, field); !added)
        return added;
    ArraySource source(step);
    if (Status fits = runner.check(service, source.layout()); !fits)
      return fits;
    ServiceRun run{{service, step.step, service->params},
                   {},
                   laterParams.empty() ? service->params : laterParams.back()};
    (void)runStep(source, runner, {&run, 1});
    if (std::optional<Error> fault = runner.takeComplaint())
      return *fault;
    Expected<FeatureSet> features = runner.mergedFeatures(run.step);
    if (!features)
      return features.error();
    if (service->program.reduction) {
      auto outlines = outlineShare({}, run.step, 0, /*byRank=*/false);
      if (Status reduced = outlines ? finishReduction({}, run.step, *outlines)
                                    : outlines.error();
          !reduced)
        return reduced;
    }
    const Part &part = reply.output = run.step.blocks.at(0)->parts.at(0);
    result["fields"] = Json::array();
    for (size_t i = 0; i < part.fields.size(); ++i)
      result["fields"].push_back(
          {part.fields[i].name,
           Reply::describe(part.fields[i].type, shapeIn(part, i),
                           part.columns[i])});
    RankAttributes ranks(run.step);
    Expected<std::vector<AssembledField>> fields =
        run.step.assembleFields(ranks);
    if (!fields)
      return fields.error();
    Attributes attributes = ranks.storedWith(*fields);
    if (Status sound = checkAttributes(attributes, *fields); !sound)
      return sound;
    result["attributes"] = Json::array();
    for (const Attribute &each : attributes.all())
      result["attributes"].push_back(
          {each.name,
           reply.lend(each.type, Shape{int64_t(each.count())}, each.value)});
    result["features"] = Json::array();
    for (const Feature &feature : *features) {
      Json statistics = Json::object();
      for (Statistic &each : statisticsOf(feature))
        statistics[each.name] =
            reply.lend(each.type, each.shape, std::move(each.value));
      result["features"].push_back({feature.op, feature.name, statistics});
    }
    result["used"] = lendParams(run.step.params, reply);
    if (!service->specializes)
      return {};
    laterParams.push_back(std::move(run.next.params));
    if (laterParams.size() >= service->lag) {
      service->params = std::move(laterParams.front());
      laterParams.pop_front();
    }
    result["warnings"] = run.next.warnings;
    result["signals"] = run.next.signals;
    return {};
  }

  CompileWorker compiler;
  ServiceRunner runner{compiler};
  std::shared_ptr<Service> service;
  std::deque<ParamSet> laterParams; ///< Those that `lag` still holds back.
};

} // namespace
} // namespace ds

extern "C" {

void *ds_chain_new() { return new (std::nothrow) ds::Chain; }
void ds_chain_free(void *chain) { delete static_cast<ds::Chain *>(chain); }

/// Null if there is no memory.
void *ds_chain_ask(void *chain, const char *request) try {
  using namespace ds;
  auto reply = std::make_unique<Reply>();
  Expected<Json> answer = Error{};
  try {
    answer = static_cast<Chain *>(chain)->answer(Json::parse(request), *reply);
  } catch (const Json::exception &mistake) {
    answer = Error{mistake.what()};
  }
  reply->text = (answer ? *answer : Json{{"error", answer.error().message}})
                    .dump(-1, ' ', false, Json::error_handler_t::replace);
  return reply.release();
} catch (const std::bad_alloc &) {
  return nullptr;
}

const char *ds_reply_text(void *reply) {
  return static_cast<ds::Reply *>(reply)->text.c_str();
}
void ds_reply_free(void *reply) { delete static_cast<ds::Reply *>(reply); }
}
