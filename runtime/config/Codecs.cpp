#include "runtime/config/Codecs.h"

#include "runtime/config/KeyReader.h"
#include "runtime/config/Sections.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

FieldCodec readCodec(TomlReader &in, std::string field,
                     const toml::node &node) {
  std::vector<std::string> names = codecNames();
  std::string key = "compression." + field;
  FieldCodec codec{std::move(field)};
  const toml::node *error = nullptr;
  if (node.is_table()) {
    KeyReader reader(in, node, key);
    error = reader.open({"codec", "error"}).get("error");
    codec.kind = Compression(in.choice(reader.need("codec"), "codec", names));
  } else {
    codec.kind = Compression(in.choice(node, key, names));
  }
  codec.error = error ? error->value_or(0.0) : 0;
  std::string name = quote(names[size_t(codec.kind)]);
  if (codec.isLossy() && !(codec.error > 0 && std::isfinite(codec.error)))
    in.fail((error ? *error : node).source(),
            name + " needs an 'error' above 0, as in { codec = \"" +
                names[size_t(codec.kind)] + "\", error = 1e-4 }");
  if (!codec.isLossy() && error)
    in.fail(error->source(), name + " loses nothing, so it takes no 'error'");
  return codec;
}

} // namespace

std::vector<std::string> codecNames() {
  std::vector<std::string> names = compressionNames;
  names.insert(names.end(), {"sz3", "zfp"});
  return names;
}

void readCompression(TomlTable &table, ServiceConfig &service) {
  TomlReader &in = table.in;
  const toml::node *node = table.get("compression");
  const toml::table *fields = node ? node->as_table() : nullptr;
  if (fields && (*fields)["codec"].is_string())
    service.codecs = {readCodec(in, std::string(FieldCodec::theRest), *node)};
  else if (fields)
    for (const auto &[field, value] : *fields)
      service.codecs.push_back(readCodec(in, std::string(field.str()), value));
  else if (node && (node->value_or(std::string()) == "sz3" ||
                    node->value_or(std::string()) == "zfp"))
    readCodec(in, "", *node);
  else
    table.choice("compression", service.compression, compressionNames);

  Compression most = service.compression;
  for (const FieldCodec &codec : service.codecs)
    most = std::max(most, codec.kind);
  if (service.alsoVtkHdf && most > Compression::Deflate)
    in.fail(table.get("vtkhdf")->source(),
            "VTK cannot read Zstandard, SZ3 or ZFP, so 'vtkhdf' needs "
            "compression = \"deflate\" or \"none\"");
  for (const char *key : {"sort", "partition", "index"})
    if (table.get(key) && FieldCodec{.kind = most}.isLossy())
      in.fail(table.get(key)->source(),
              quote(key) + " would not hold for values that compression has "
                           "changed; compress the service that this one reads");
}

} // namespace ds
