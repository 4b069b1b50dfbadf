// What each command's --help ends with.
#pragma once

#include <map>
#include <string>

namespace ds {

inline std::string examplesOf(const std::string &command) {
  static const std::map<std::string, std::string> examples = {
      {"ds",
       "  ds run -- mpirun -n 4 ./app   store each stream whole, in out/\n"
       "  ds init                       write ds.toml and an operator for it\n"
       "  ds run --help                 more about one command"},
      {"init", "  ds init\n  ds init old/out --stream atoms\n  ds init "
               "frame.h5 --stream atoms"},
      {"run", "  ds run -- mpirun -n 64 ./simulation\n  ds run -c hot.toml "
              "--stagers per-node -- srun ./simulation"},
      {"apply", "  ds apply std:box out/atoms -o boxed -D 'hi=[1,1,1]'\n  ds "
                "apply energy.ds hottest.ds frame*.h5 -o out"},
      {"push", "  ds push out hot std:threshold --bind value=T -D lo=1500"},
      {"set", "  ds set out hot lo=1800 --every 10\n  ds set out --schedule "
              "phase,concurrency=1"},
      {"pause", "  ds pause out hot"},
      {"resume", "  ds resume out detail --outputs 100"},
      {"remove", "  ds remove out hot"},
      {"rollback", "  ds rollback out hot"},
      {"signal", "  ds signal out crack"},
      {"scale",
       "  ds scale out bonds 6 --from by_id\n  ds scale out bonds auto"},
      {"graph", "  ds graph\n  ds graph out --dot | dot -Tsvg > graph.svg"},
      {"status",
       "  ds status out\n  ds status out --json | jq '.services[].steps'"},
      {"top", "  ds top out --interval 5"},
      {"report", "  ds report out -o run.html"},
      {"ls", "  ds ls out --service hot"},
      {"query", "  ds query out 'max(T) > 1500 and step >= 100'\n  ds query "
                "out 'speed > 3' --records --service indexed"},
      {"verify", "  ds verify out"},
      {"recover",
       "  ds recover out\n  mpirun -n 8 ds recover out -c mended.toml"},
      {"convert", "  ds convert out --to vtkhdf --position x"},
      {"doctor", "  ds doctor\n  srun -N 1 ds doctor out"},
      {"completion",
       "  source <(ds completion bash)\n  ds completion fish | source"}};
  return "Examples:\n" + examples.at(command);
}

} // namespace ds
