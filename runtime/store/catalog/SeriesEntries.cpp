#include "runtime/store/catalog/SeriesEntries.h"

#include "runtime/model/Encoding.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/series/SeriesReader.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

/// `model` is an earlier step of the same form.
Expected<StepEntry> describeRow(const std::string &service, const Path &path,
                                const InputFile &model,
                                const std::vector<Item> &items) {
  // The ranges of a sum of two fields need both.
  if (std::ranges::any_of(model.fields, [&](const InputField &each) {
        return model.find(positionOffsetOf(each.field.name));
      })) {
    Expected<InputFile> file = InputFile::open(path);
    return file ? describeStepFile(service, *file) : file.error();
  }
  std::vector<Attribute> list;
  for (const Item &item : items)
    if (item.role == Item::Role::Attribute)
      list.push_back(item.asAttribute());
  Attributes attributes(std::move(list));
  StepEntry entry{.service = service, .records = model.summary(service).kept};
  for (const Item &item : items)
    if (const InputField *field =
            item.role == Item::Role::Field ? model.find(item.path) : nullptr)
      entry.fields.emplace_back(startEntry(*field))
          .ranges.add(item.type, item.value,
                      missingValues(attributes, field->field));
  finishEntry(entry, attributes);
  return entry;
}

} // namespace

Status describeSeries(const OutputFolder &output, const std::string &service,
                      std::vector<StepEntry> &entries) {
  Path path = seriesFile(output, service);
  if (access(path.c_str(), F_OK) != 0)
    return {};
  Expected<SeriesReader> series = SeriesReader::open(path);
  if (!series)
    return series.error();
  std::map<size_t, InputFile> models; // By form.
  return series->forEachRow([&](const Bytes &row) -> Status {
    int64_t step = SeriesLayout::stepOf(row);
    Path stepFile = output.stepFile(service, step);
    size_t form = SeriesLayout::formOf(row);
    if (!models.contains(form)) {
      Expected<InputFile> model = InputFile::open(stepFile);
      if (!model)
        return model.error();
      models.emplace(form, std::move(*model));
    }
    Expected<StepEntry> entry =
        describeRow(service, stepFile, models.at(form),
                    series->layout().itemsOf(row, /*withLabels=*/false));
    if (!entry)
      return entry.error();
    entry->step = step;
    entry->stamp = {row.size()};
    entry->isInSeries = true;
    entries.push_back(std::move(*entry));
    return {};
  });
}

} // namespace ds
