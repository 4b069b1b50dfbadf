// An ADIOS2 application. Its engine comes from adios2.xml.
//
//   adios2_app SCENARIO   writes out.bp
//   adios2_app dump FILE  prints each block and attribute of a BP file

#include "adios2_series.h"

#include <adios2.h>
#include <complex>
#include <dlfcn.h>
#include <fstream>
#include <iostream>
#include <mpi.h>
#include <numeric>
#include <sys/mman.h>
#include <thread>

using adios2::Dims;
using adios2::Mode;

namespace {

size_t rank, ranks;

/// Values that differ from call to call, and from rank to rank.
template <class T = double>
std::vector<T> fresh(size_t count) {
  static int calls = 0;
  std::vector<T> values(count);
  ++calls;
  for (size_t i = 0; i < count; ++i)
    values[i] = T((i * 37 + calls * 11 + rank * 101) % 1009) / T(4);
  return values;
}

template <class T>
adios2::Variable<T> define(adios2::IO io, const std::string &name,
                           const Dims &shape = {}, const Dims &start = {},
                           const Dims &count = {}) {
  auto variable = io.InquireVariable<T>(name);
  if (!variable)
    return io.DefineVariable<T>(name, shape, start, count);
  if (!start.empty())
    variable.SetShape(shape);
  if (!count.empty())
    variable.SetSelection({start, count});
  return variable;
}

template <class T>
void putNow(adios2::Engine engine, adios2::Variable<T> variable) {
  auto values = fresh<T>(variable.SelectionSize());
  engine.Put(variable, values.data(), Mode::Sync);
  std::fill(values.begin(), values.end(), T(1));
}

void putEverything(adios2::IO io, adios2::Engine engine, size_t step) {
  io.DefineAttribute<std::string>("title", "all kinds");
  io.DefineAttribute<std::string>("empty", "");
  std::string axes[] = {"z", "y", "x"};
  io.DefineAttribute("axes", axes, 3);
  float spacing[] = {0.5, 0.25};
  io.DefineAttribute("spacing", spacing, 2);
  io.DefineAttribute<int16_t>("modified", step, "", "/", true);

  // Deferred, and read only after its selection has moved on.
  auto left = fresh(3 * 4 * 2), right = fresh(5 * 16 * 6);
  Dims shape = {3 * ranks, 4, 5};
  auto field = define<double>(io, "mesh/T", shape, {3 * rank, 0, 0}, {3, 4, 2});
  io.DefineAttribute<std::string>("unit", "K", "mesh/T");
  field.SetMemorySelection({{0, 0, 0}, {3, 4, 2}});
  engine.Put(field, left.data());
  field.SetSelection({{3 * rank, 0, 2}, {3, 4, 3}});
  field.SetMemorySelection({{1, 7, 2}, {5, 16, 6}});
  engine.Put(field, right.data());

  auto reused = fresh<int32_t>(6);
  for (const char *name : {"before", "after"}) {
    engine.Put(define<int32_t>(io, name, {6 * ranks}, {6 * rank}, {6}),
               reused.data());
    engine.PerformPuts();
    std::iota(reused.begin(), reused.end(), int32_t(rank + step));
  }
  auto late = fresh(5 * 5);
  auto padded =
      define<double>(io, "padded", {2, 3 * ranks}, {0, 3 * rank}, {2, 3});
  padded.SetMemorySelection({{2, 1}, {5, 5}});
  engine.Put(padded, late.data());

  size_t size = 2 + step;
  auto span = engine.Put(
      define<float>(io, "span", {size * ranks}, {size * rank}, {size}), true,
      7.0F);
  span[1] = float(rank);
  span.data()[0] = float(step);

  putNow(engine, define<std::complex<float>>(io, "wave", {2 * ranks, 3},
                                             {2 * rank, 0}, {2, 3}));
  putNow(engine, define<uint8_t>(io, "u8", {ranks}, {rank}, {1}));
  putNow(engine, define<int8_t>(io, "i8", {ranks}, {rank}, {1}));
  putNow(engine, define<uint64_t>(io, "u64", {ranks}, {rank}, {1}));
  if (step == 1 && rank == ranks - 1)
    putNow(engine, define<int16_t>(io, "once", {3}, {0}, {3}));

  // The last of several ranks has no particles at first.
  for (size_t count : {20 + rank, 5 * step}) {
    if (step == 0 && rank > 0 && rank == ranks - 1)
      count = 0;
    putNow(engine,
           define<double>(io, "x", {adios2::JoinedDim, 3}, {}, {count, 3}));
    putNow(engine, define<int64_t>(io, "id", {adios2::JoinedDim}, {}, {count}));
  }
  for (size_t rows : {1, 2})
    putNow(engine, define<uint16_t>(io, "local", {}, {}, {rows, 2 + rank}));

  engine.Put(define<int32_t>(io, "load", {adios2::LocalValueDim}),
             int32_t(rank * 10 + step));
  engine.Put(define<std::string>(io, "host", {adios2::LocalValueDim}),
             std::string(rank + 1, 'h'));
  engine.Put(define<double>(io, "time"), 0.5 * step);
  if (rank == 0)
    engine.Put(define<int32_t>(io, "step"), int32_t(100 * step + 50));
  if (rank == ranks - 1)
    engine.Put(define<std::string>(io, "phase"),
               "number " + std::to_string(step));
  engine.EndStep();
}

/// Particles as rows of global arrays, in two blocks, put in opposite orders.
void putParticles(adios2::IO io, adios2::Engine engine) {
  for (size_t half : {0, 1}) {
    putNow(engine, define<double>(io, "p/x", {60 * ranks, 3},
                                  {60 * rank + 30 * half, 0}, {30, 3}));
    putNow(engine, define<int32_t>(io, "p/id", {60 * ranks},
                                   {60 * rank + 30 * (1 - half)}, {30}));
  }
  putNow(engine, define<float>(io, "shifted", {60 * ranks},
                               {60 * (ranks - 1 - rank)}, {60}));
  putNow(engine, define<float>(io, "columns", {60, ranks}, {0, rank}, {60, 1}));
  putNow(engine, define<float>(io, "short", {ranks}, {rank}, {1}));
}

/// An array above BP5's MinDeferredSize, reused as soon as ADIOS2 allows.
void putAndReuse(adios2::IO io, adios2::Engine engine) {
  constexpr size_t count = 600'000;
  std::vector<double> values(count, 1);
  engine.Put(define<double>(io, "written", {count}, {0}, {count}),
             values.data());
  engine.PerformDataWrite();
  std::fill(values.begin(), values.end(), -1);
  engine.EndStep();
}

/// Appends the steps from $FIRST to $END, which are the same on any ranks. With
/// `isRestart`, they take the place of any later ones, and each takes a while.
void march(adios2::IO io, bool isRestart) {
  constexpr size_t all = 1200;
  std::string first = std::getenv("FIRST");
  if (isRestart)
    io.SetParameter("AppendAfterSteps", first);
  size_t count = all / ranks;
  auto ids = define<int64_t>(io, "id", {adios2::JoinedDim}, {}, {count});
  auto xs = define<double>(io, "x", {adios2::JoinedDim, 3}, {}, {count, 3});
  adios2::Engine engine = io.Open("out.bp", Mode::Append);
  for (size_t step = std::stoul(first); step < std::stoul(std::getenv("END"));
       ++step) {
    std::vector<int64_t> id(count);
    std::iota(id.begin(), id.end(), rank * count);
    std::vector<double> x;
    for (int64_t each : id)
      for (int64_t factor : {3, 5, 7})
        x.push_back(double((each * factor + step * 11) % 101) / 101);
    engine.BeginStep();
    engine.Put(ids, id.data());
    engine.Put(xs, x.data());
    engine.EndStep();
    if (isRestart && rank == 0)
      std::ofstream("ticks", std::ios::app) << '.';
    std::this_thread::sleep_for(std::chrono::milliseconds(isRestart ? 25 : 0));
  }
  engine.Close();
}

/// Rank 0 alone says how `T` is packed, and the last rank has no ions.
void putDescribedOnce(adios2::IO io, adios2::Engine engine) {
  if (rank == 0)
    io.DefineAttribute<double>("sea/T/scale_factor", 0.5);
  putNow(engine, define<int16_t>(io, "sea/T", {4 * ranks}, {4 * rank}, {4}));
  putNow(engine, define<float>(io, "sea/T/error", {ranks}, {rank}, {1}));
  putNow(engine,
         define<double>(io, "electrons/q", {adios2::JoinedDim}, {}, {5}));
  if (rank + 1 < ranks)
    putNow(engine, define<double>(io, "ions/q", {adios2::JoinedDim}, {}, {3}));
}

/// Three iterations are open at once. In files, they are closed out of order.
void writeSeries(adios2::ADIOS &adios, const std::string &encoding) {
  std::vector<SeriesWriter> files;
  for (size_t iteration : {10, 20, 5}) {
    if (files.empty() || encoding == "fileBased")
      files.emplace_back(adios, files.size(),
                         "sim_" + std::to_string(iteration) + ".bp", encoding,
                         rank, ranks);
    files.back().write(iteration);
  }
  for (SeriesWriter &file : files)
    file.close();
}

/// On the GPU if there is a driver, and otherwise on the host.
const double *lastingCopy(const std::vector<double> &values) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *context,
       *copy;
  if (!driver)
    return (new std::vector(values))->data();
  auto call = [&](const char *name, auto... arguments) {
    reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(
        arguments...);
  };
  size_t size = values.size() * sizeof(double);
  call("cuInit", 0);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxPushCurrent_v2", context);
  call("cuMemAlloc_v2", &copy, size);
  call("cuMemcpyHtoDAsync_v2", copy, values.data(), size, nullptr);
  return static_cast<double *>(copy);
}

void putFromGpu(adios2::IO io, adios2::Engine engine) {
  for (size_t half = 0; half < 2; ++half) {
    auto grid = define<double>(io, "T", {80, 100}, {40 * half, 0}, {40, 100});
    grid.SetMemorySelection({{1, 2}, {42, 104}});
    engine.Put(grid, lastingCopy(fresh(42 * 104)));
    auto local = define<double>(io, "list", {}, {}, {3, 2});
    engine.Put(local, lastingCopy(fresh(6)),
               half ? Mode::Sync : Mode::Deferred);
  }
  engine.Put(define<double>(io, "time"), lastingCopy(fresh(1)));
}

void write(adios2::ADIOS &adios, const std::string &scenario) {
  adios2::IO io = adios.DeclareIO("sim");
  if (scenario == "append" || scenario == "march")
    return march(io, scenario == "march");
  if (scenario == "fileBased" || scenario == "groupBased")
    return writeSeries(adios, scenario);
  for (size_t i = 0; scenario == "repeated" && i < 2; ++i) {
    SeriesWriter file(adios, i, "sim_7.bp", "fileBased", rank, ranks);
    file.write(7);
    file.close();
  }
  if (scenario == "files") {
    for (const char *name : {"out.bp", "out1.bp", "out2.bp"}) {
      adios2::Engine engine = io.Open(name, Mode::Write);
      if (rank == 0)
        putNow(engine, define<double>(io, "T", {4}, {0}, {4}));
      engine.Close();
    }
    if (rank == 0) {
      adios2::IO own = adios.DeclareIO("own");
      adios2::Engine engine = own.Open("own.bp", Mode::Write, MPI_COMM_SELF);
      putNow(engine, define<double>(own, "history", {5}, {0}, {5}));
      engine.Close();
    }
    return;
  }

  // With "some", rank 0 writes nothing, and the others count down.
  MPI_Comm comm = MPI_COMM_WORLD;
  if (scenario == "some") {
    MPI_Comm_split(comm, rank ? 0 : MPI_UNDEFINED, -int(rank), &comm);
    if (rank == 0)
      return;
    rank = --ranks - rank;
  }
  adios2::Engine engine =
      io.Open("out.bp", scenario == "read" ? Mode::Read : Mode::Write, comm);
  for (size_t step = 0; step < 3; ++step) {
    engine.BeginStep();
    if (engine.CurrentStep() != step)
      throw std::logic_error("CurrentStep is wrong");
    if (scenario == "everything" || scenario == "some") {
      putEverything(io, engine, step);
      continue;
    }
    if (scenario == "reuse") {
      putAndReuse(io, engine);
      break;
    }
    if (scenario == "particles")
      putParticles(io, engine);
    if (scenario == "once")
      putDescribedOnce(io, engine);
    if (scenario == "once" && step == 1)
      engine.Put(define<int32_t>(io, "sea/T/peak"), 9);
    if (scenario == "gpu")
      putFromGpu(io, engine);
    // To the processor, another maker's GPU is such a range of addresses.
    if (scenario == "device")
      engine.Put(
          define<float>(io, "far", {1024}, {0}, {1024}),
          static_cast<float *>(mmap(nullptr, 4096, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
    if (scenario == "long")
      putNow(engine, define<long double>(io, "precise", {1}, {0}, {1}));
    for (size_t i = 0; scenario == "spans" && i < 2; ++i)
      engine.Put(define<float>(io, "twice", {2}, {i}, {1}));
    for (const char *name : {"a/b", "/a/b"})
      if (scenario == "names")
        putNow(engine, define<float>(io, name, {1}, {0}, {1}));
    if (scenario == "two")
      io.Open("other.bp", Mode::Write).BeginStep();
    engine.EndStep();
  }
  engine.Close();
}

template <class T>
std::string hex(const std::vector<T> &values) {
  std::string text;
  auto *bytes = reinterpret_cast<const unsigned char *>(values.data());
  for (size_t i = 0; i < values.size() * sizeof(T); ++i)
    text +=
        {"0123456789abcdef"[bytes[i] / 16], "0123456789abcdef"[bytes[i] % 16]};
  return text;
}

std::string hex(const std::vector<std::string> &lines) {
  std::string text;
  for (const std::string &line : lines)
    text += (&line == lines.data() ? "" : "\n") + line;
  return hex(std::vector<char>(text.begin(), text.end()));
}

std::string list(const Dims &dims) {
  std::string text;
  for (size_t extent : dims)
    text += std::to_string(extent) + " ";
  return text;
}

template <class T>
void dumpNamed(adios2::IO io, adios2::Engine engine, const std::string &name) {
  auto print = [&](const char *kind, const Dims &dims, int writer,
                   const std::vector<T> &values) {
    std::cout << engine.CurrentStep() << ";" << kind << ";" << name << ";"
              << adios2::GetType<T>() << ";" << list(dims) << ";" << writer
              << ";" << hex(values) << "\n";
  };
  if (io.AttributeType(name) == adios2::GetType<T>())
    print("value", {}, 0, io.InquireAttribute<T>(name).Data());
  if (io.VariableType(name) != adios2::GetType<T>())
    return;
  auto variable = io.InquireVariable<T>(name);
  std::vector<T> values;
  if (variable.ShapeID() != adios2::ShapeID::LocalArray) {
    if (Dims shape = variable.Shape(); !shape.empty())
      variable.SetSelection({Dims(shape.size(), 0), shape});
    engine.Get(variable, values, Mode::Sync);
    return print(variable.Shape().empty() ? "value" : "whole", variable.Shape(),
                 0, values);
  }
  for (const auto &block : engine.BlocksInfo(variable, engine.CurrentStep())) {
    variable.SetBlockSelection(block.BlockID);
    engine.Get(variable, values, Mode::Sync);
    print("block", block.Count, block.WriterID, values);
  }
}

void dump(const std::string &file) {
  adios2::ADIOS adios;
  adios2::IO io = adios.DeclareIO("dump");
  adios2::Engine engine = io.Open(file, Mode::Read);
  for (; engine.BeginStep() == adios2::StepStatus::OK; engine.EndStep()) {
    auto names = io.AvailableVariables(true);
    names.merge(io.AvailableAttributes());
    for (const auto &[name, details] : names) {
#define DUMP(T) dumpNamed<T>(io, engine, name);
      ADIOS2_FOREACH_STDTYPE_1ARG(DUMP)
    }
  }
  engine.Close();
}

} // namespace

int main(int argc, char **argv) try {
  if (argc == 3) {
    dump(argv[2]);
    return 0;
  }
  if (std::string(argv[1]) == "serial") {
    ranks = 1;
    adios2::ADIOS adios("adios2.xml");
    adios2::IO io = adios.DeclareIO("sim");
    adios2::Engine engine = io.Open("out.bp", Mode::Write);
    putParticles(io, engine);
    engine.Close();
    return 0;
  }
  MPI_Init(&argc, &argv);
  int mine = 0, all = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &mine);
  MPI_Comm_size(MPI_COMM_WORLD, &all);
  rank = mine, ranks = all;
  {
    adios2::ADIOS adios("adios2.xml", MPI_COMM_WORLD);
    write(adios, argv[1]);
  }
  MPI_Finalize();
} catch (const std::exception &failure) {
  std::cerr << failure.what() << "\n";
  return 1;
}
