#include "runtime/read/Stagers.h"

#include "runtime/net/Steering.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/Tiling.h"

#include <thread>

namespace ds::reading {
namespace {

constexpr Milliseconds connectTimeout(5000);
/// How long the lead may outlive another stager.
constexpr Milliseconds leadsDelay(5000);
constexpr Milliseconds searchInterval(50);
/// For all of a reader's steps together.
constexpr uint64_t maxTakenBytes = 256 << 20;

} // namespace

/// Where the cells of an open step are: with the stagers, until they are here
/// or in its file.
class Stagers::HeldStep {
public:
  HeldStep(std::shared_ptr<Stagers> owner, int64_t number,
           message::Described holders, const InputFile &description)
      : stagers(std::move(owner)), name{stagers->service, number},
        holders(std::move(holders)), run(description.run),
        fields(description.fields) {
    stagers->pinned.insert(this);
  }
  HeldStep(const HeldStep &) = delete;
  ~HeldStep() { unpin(); }

  Status read(const InputField &field, const Patch &box, std::byte *to) {
    if (auto own = taken.find(field.field.name); own != taken.end()) {
      copyBox(box, field.field.recordBytes(), wholeOf(field.shape),
              own->second.data(), box, to);
      return {};
    }
    while (!fileReader) {
      Status fetched = stagers->cells.fetch(name, holders, field, box, to);
      if (fetched)
        return {};
      if (!findAgain())
        return Error{"it has no such file, and cannot be had from the "
                     "stagers' memory: " +
                     fetched.error().message};
    }
    return fileReader->read(*file->find(field.field.name), box, to);
  }

  void takeIfWithin(uint64_t &roomBytes) {
    uint64_t sizeBytes = 0;
    for (const InputField &field : fields)
      sizeBytes += bytesOf(field);
    if (sizeBytes > roomBytes)
      return;
    roomBytes -= sizeBytes;
    for (const InputField &field : fields) {
      Bytes all(bytesOf(field));
      if (!all.empty() && !read(field, wholeOf(field.shape), all.data()))
        return;
      taken[field.field.name] = std::move(all);
    }
    unpin();
  }

private:
  static uint64_t bytesOf(const InputField &field) {
    return ownedCells(wholeOf(field.shape)) * field.field.recordBytes();
  }

  void unpin() {
    if (stagers->pinned.erase(this))
      stagers->lead.send(message::encodeMessage(message::CloseHeld{name.step}));
  }

  bool openFile() {
    Expected<InputFile> found =
        InputFile::open(stagers->output.stepFile(name.service, name.step));
    if (!found || found->run != run || !found->complete)
      return false;
    if (auto opened = StepReader::open(file.emplace(std::move(*found))))
      fileReader = std::move(*opened);
    return fileReader.has_value();
  }

  /// If its stagers have died, it waits for the next ones, or for its file.
  bool findAgain() {
    for (Instant began = Clock::now();;
         std::this_thread::sleep_for(searchInterval)) {
      bool isRunning = isFolderLocked(stagers->output);
      if (openFile())
        return true;
      if (!isRunning || Clock::now() - began >
                            (stagers->isBroken() ? longestSilence : leadsDelay))
        return false;
      (void)stagers->list();
      if (stagers->isBroken() && openAtNextStagers())
        return true;
    }
  }

  bool openAtNextStagers() {
    auto next = connect(stagers->output, name.service);
    if (!next || (*next)->run() != run)
      return false;
    auto described = (*next)->ask<message::Described>(name);
    if (std::exchange(described.image, {}).empty())
      return false;
    unpin();
    stagers = std::move(*next);
    stagers->pinned.insert(this);
    holders = std::move(described);
    return true;
  }

  std::shared_ptr<Stagers> stagers;
  const message::OpenHeld name;
  message::Described holders;
  const std::string run;
  const std::vector<InputField> fields;
  std::map<std::string, Bytes> taken;
  std::optional<InputFile> file;
  std::optional<StepReader> fileReader;
};

Expected<std::shared_ptr<Stagers>>
Stagers::connect(const OutputFolder &output, const std::string &service) {
  Instant deadline = Clock::now() + connectTimeout;
  Expected<Contact> contact =
      reachableContact(output, deadline, {.wantsAll = true});
  Expected<StagerConnection> lead =
      contact ? connectTo(*contact, contact->stagers[0], deadline)
              : contact.error();
  if (!lead)
    return lead.error();
  return std::shared_ptr<Stagers>(new Stagers(
      output, service, std::move(*contact), std::move(lead->channel)));
}

Expected<Channel> Stagers::callLead() const {
  Expected<StagerConnection> connection =
      connectTo(contact, contact.stagers[0], Clock::now() + connectTimeout);
  if (!connection)
    return connection.error();
  return std::move(connection->channel);
}

/// Stagers that have gone hold nothing.
template <class Answer>
Answer Stagers::ask(const message::Message &request) {
  Expected<Answer> answer =
      broken ? Error{} : askStager<Answer>(lead, request, longestSilence);
  broken = !answer;
  return answer ? std::move(*answer) : Answer();
}

std::vector<int64_t> Stagers::list() {
  Hdf5Turn turn;
  return ask<message::Held>(message::ListHeld{service}).steps;
}

std::unique_ptr<Step> Stagers::open(int64_t number) {
  Hdf5Turn turn;
  auto described = ask<message::Described>(message::OpenHeld{service, number});
  if (described.image.empty())
    return nullptr;
  hdf5::beginWork();
  hdf5::Handle image = hdf5::openImage(std::exchange(described.image, {}));
  Expected<InputFile> file =
      InputFile::describe(image, output.stepFile(service, number));
  if (!file)
    throw Refusal{DS_ERR_IO, file.error().message};
  file->elements = std::bind_front(
      &HeldStep::read, std::make_shared<HeldStep>(shared_from_this(), number,
                                                  std::move(described), *file));
  return Step::inMemory(std::move(*file), std::move(image));
}

void Stagers::takeOpenSteps() {
  Hdf5Turn turn;
  uint64_t roomBytes = maxTakenBytes;
  for (HeldStep *step : std::vector(pinned.begin(), pinned.end()))
    step->takeIfWithin(roomBytes);
}

} // namespace ds::reading
