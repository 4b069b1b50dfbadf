#include "test/compiler/interpreter/Interpreter.h"

#include "compiler/frontend/Limits.h"
#include "test/compiler/interpreter/Evaluator.h"
#include "test/compiler/support/Numbers.h"

#include <algorithm>

namespace ds {
namespace {

/// Each field's bytes, by name.
using Record = std::map<std::string, Bytes>;
using Records = std::vector<Record>;

void appendNumbers(ByteSpan bytes, ScalarType stored, const Type &declared,
                   Evaluator::Numbers &numbers) {
  for (size_t at = 0; at < bytes.size(); at += sizeOf(stored))
    numbers.push_back(convert(loadNumber(&bytes[at], stored),
                              *scalarType(stored), declared.innermost()));
}

Bytes bytesOf(std::span<const Number> numbers, ScalarType type) {
  Bytes bytes(numbers.size() * sizeOf(type));
  for (size_t i = 0; i < numbers.size(); ++i)
    storeNumber(numbers[i], type, &bytes[i * sizeOf(type)]);
  return bytes;
}

/// One operator of the chain, for one block.
class Link {
public:
  Link(const BoundOperator &bound, const ParamSet &params,
       const test::Block &input)
      : bound(bound), op(*bound.op), evaluator(op, input) {
    for (const Variable *variable : op.params)
      for (const Param &param : params)
        if (param.op == op.name && param.name == variable->name)
          appendNumbers(param.value, param.type, *variable->type,
                        fresh(*variable));
    for (const Variable *variable : op.attributes)
      for (const Attribute &attribute : input.attributes)
        if (attribute.name == variable->name)
          appendNumbers(attribute.value, attribute.type, *variable->type,
                        fresh(*variable));
    if (op.ranges)
      evaluator.run(*op.ranges, limits::fuel);
  }

  bool takesOneRecord() const { return op.form == Form::Record; }
  FeatureSet finishFeatures() { return evaluator.finishFeatures(); }

  /// Returns whether the record is kept.
  bool runOn(Record &record, int64_t position) {
    loadInputs({&record, 1});
    bool isKept = false;
    evaluator.onEmit = [&](int64_t) { isKept = true; };
    evaluator.record = position;
    evaluator.run(*op.main, limits::fuel);
    ++evaluator.index;
    record = withOutputs(record);
    return isKept;
  }

  Records runOn(const Records &records) {
    loadInputs(records);
    Records kept;
    evaluator.onEmit = [&](int64_t i) {
      kept.push_back(withOutputs(records[i]));
    };
    evaluator.elementCount = int64_t(
        op.isFlat() ? evaluator.storage[op.inputs[0]].size() : records.size());
    evaluator.run(*op.main, limits::fuel + limits::fuelPerElement *
                                               evaluator.elementCount);
    if (op.isFlat())
      for (const Number &number : evaluator.storage[op.outputs[0]])
        kept.push_back({{bound.after[0].name,
                         bytesOf({&number, 1}, bound.after[0].type)}});
    return kept;
  }

private:
  Evaluator::Numbers &fresh(const Variable &variable) {
    return evaluator.storage[&variable] = {};
  }

  void loadInputs(std::span<const Record> records) {
    for (const Variable *input : op.inputs) {
      Evaluator::Numbers &numbers = fresh(*input);
      for (const Record &record : records)
        for (const std::string &name : bound.inputFields[input->index])
          appendNumbers(
              record.at(name),
              std::ranges::find(bound.before, name, &Field::name)->type,
              *input->type, numbers);
    }
  }

  Record withOutputs(Record record) {
    for (const Variable *output : op.outputs)
      record[bound.outputField(*output).name] =
          bytesOf(evaluator.storage[output], output->type->innermost().scalar);
    return record;
  }

  const BoundOperator &bound;
  const Operator &op;
  Evaluator evaluator;
};

/// Consecutive `record` operators each see a record before any sees the next,
/// which matters only to which fault comes first.
Records runChain(std::deque<Link> &chain, Records records) {
  for (auto first = chain.begin(); first != chain.end();) {
    if (!first->takesOneRecord()) {
      records = (first++)->runOn(records);
      continue;
    }
    auto end = std::find_if_not(first, chain.end(),
                                std::mem_fn(&Link::takesOneRecord));
    Records kept;
    for (size_t i = 0; i < records.size(); ++i) {
      auto link = first;
      while (link != end && link->runOn(records[i], int64_t(i)))
        ++link;
      if (link == end)
        kept.push_back(records[i]);
    }
    records = std::move(kept);
    first = end;
  }
  return records;
}

} // namespace

Interpreted interpret(const BoundService &service, const ParamSet &params,
                      const test::Block &input) {
  const Layout &layout = input.layout;
  Records records(input.count);
  for (size_t f = 0; f < layout.size(); ++f)
    for (uint64_t i = 0; i < input.count; ++i)
      records[i][layout[f].field.name] =
          copyBytes(input.fields[f] + i * layout[f].strideBytes,
                    layout[f].field.recordBytes());

  Interpreted result;
  std::deque<Link> chain;
  try {
    for (const BoundOperator &bound : service.chain)
      chain.emplace_back(bound, params, input);
    records = runChain(chain, std::move(records));
  } catch (const InterpreterFault &fault) {
    result.fault = fault;
    return result;
  }
  result.kept = records.size();
  for (const Field &field : service.stored) {
    Bytes &column = result.columns.emplace_back();
    for (const Record &record : records)
      std::ranges::copy(record.at(field.name), std::back_inserter(column));
  }
  for (Link &link : chain)
    std::ranges::move(link.finishFeatures(),
                      std::back_inserter(result.features));
  return result;
}

} // namespace ds
