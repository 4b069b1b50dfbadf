// How a step in memory is described to its readers: as its file would be, so
// that they can tell no difference.
#include "runtime/store/Holes.h"
#include "runtime/store/write/StepWriter.h"

namespace ds {

class StepWriter::WithoutCells final : public StepData {
public:
  explicit WithoutCells(const StepWriter &step) : step(step) {}

  /// HDF5 gives a dataset no room until it is written.
  Status writeField(hid_t file, const AssembledField &field) override {
    const std::string &name = field.field.name;
    hdf5::makeParents(file, name);
    writeFill(hdf5::Handle(H5Dcreate2(file, name.c_str(),
                                      hdf5::typeFor(field.datasetType()),
                                      hdf5::spaceFor(field.datasetShape()),
                                      H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)),
              field);
    return {};
  }

  void writeBlockTable(hid_t group) override {
    std::vector<hdf5::BlockRow> rows;
    int64_t kept = 0;
    for (const Outline &run : step.runs)
      for (hdf5::BlockRow row :
           step.countsRecords ? run.rowsWithRecords : run.rowsWithoutRecords) {
        row.offset = std::exchange(kept, kept + row.kept);
        rows.push_back(row);
      }
    hdf5::writeDataset(group, "blocks", hdf5::blockRowType(), {rows.size()},
                       rows.data());
  }

  void writePatchTable(hid_t group, const StoredField &field) override {
    std::vector<int64_t> table;
    uint64_t width = patchTableWidth(field);
    // Of records or an array, each holder has one patch.
    auto patch = field.patches.begin();
    for (Holder holder : step.holdersOf(field)) {
      int64_t first =
          field.kind == FieldKind::Grid ? 0 : patch++->patch[0].offset;
      for (int64_t value : step.outlineOf(holder).table)
        table.push_back(value + (table.size() % width == 1 ? first : 0));
    }
    hdf5::writeDataset(group, field.field.name, H5T_STD_I64LE,
                       {table.size() / width, width}, table.data());
  }

  bool areDividedAlike(const StoredField &a,
                       const StoredField &b) const override {
    return step.areDividedAlike(a, b);
  }

private:
  const StepWriter &step;
};

Expected<Bytes> StepWriter::imageWithoutCells(const FeatureSet &merged) const {
  hdf5::beginWork();
  hdf5::Handle file = hdf5::makeFileInMemory();
  WithoutCells data(*this);
  if (Status written =
          writeContents(file, run, joined, merged, assembled, attributes, data);
      !written)
    return written.error();
  Bytes image = hdf5::imageOf(file);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return Error{*failure};
  return image;
}

} // namespace ds
