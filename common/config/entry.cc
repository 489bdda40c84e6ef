#include "common/config/entry.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;
// These two also stop aliases that refer to themselves, or that multiply.
constexpr int kMaxDepth = 3;
constexpr size_t kMaxValues = 10000;

// With its colon or the space after it missing, a key runs on into its value, which may be secret.
std::string KeyName(std::string_view text) {
  const size_t end = text.find_first_of(":= ");
  std::string name = ToLower(text.substr(0, end));
  std::ranges::replace(name, '-', '_');
  return Printable(name) + (end == std::string_view::npos ? "" : "...");
}

// What is likely wrong with a line that YAML rejects.
std::string Hint(const std::string& text, int line_index) {
  std::istringstream lines(text);
  std::string line;
  for (int i = 0; i <= line_index; ++i) std::getline(lines, line);
  if (line.find('\t') != std::string::npos) return "indent with spaces, not tabs";
  // YAML notices this one only on a later line.
  if (text.find("\xc2\xa0") != std::string::npos) return "the file holds a no-break space";
  if (line.starts_with("```")) return "remove the Markdown fence";
  if (line.find("]:") != std::string::npos) return "put an IPv6 address in quotes";
  return "check the indentation and the 'key: value' form, and quote values that hold punctuation";
}

class Flattener {
 public:
  explicit Flattener(std::string path) : path_(std::move(path)) {}

  void AddSection(const YAML::Node& section, const std::string& prefix, int depth) {
    if (!section.IsMap()) throw YAML::Exception(section.Mark(), "expected keys");
    for (const auto& pair : section) {
      Entry entry{.key = prefix + KeyName(pair.first.Scalar()), .place = PlaceOf(pair.first)};
      Count(entry);
      if (!pair.second.IsMap()) {
        AddValues(entry, pair.second);
        entries.push_back(std::move(entry));
      } else if (depth < kMaxDepth) {
        AddSection(pair.second, entry.key + '.', depth + 1);
      } else {
        throw entry.Fault("nested too deeply");
      }
    }
  }

  std::string PlaceOf(const YAML::Node& node) const { return PlaceOf(node.Mark()); }
  std::string PlaceOf(const YAML::Mark& mark) const {
    return path_ + ':' + std::to_string(mark.line + 1);
  }

  std::vector<Entry> entries;

 private:
  void AddValues(Entry& entry, const YAML::Node& node) {
    if (node.IsSequence()) {
      for (const YAML::Node& item : node) AddValue(entry, item);
    } else if (!node.IsNull()) {
      AddValue(entry, node);
    }
  }

  void AddValue(Entry& entry, const YAML::Node& node) {
    Count(entry);
    const std::string place = node.IsNull() ? entry.place : PlaceOf(node);
    if (!node.IsScalar()) {
      throw entry.FaultAt(place, "expected one value in each item (quote an IPv6 address)");
    }
    if (node.Tag().size() > 1 && node.Tag().starts_with('!')) {
      throw entry.FaultAt(place, "put a value that starts with ! in quotes");
    }
    entry.values.push_back({node.Scalar(), place});
  }

  void Count(const Entry& entry) {
    if (++values_ > kMaxValues) throw entry.Fault("the file holds too many values");
  }

  std::string path_;
  size_t values_ = 0;
};

}  // namespace

std::string ReadSmallFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (file.good()) throw UsageError("cannot read " + path + ": it is larger than 1 MB");
  if (!file.eof()) {
    throw UsageError("cannot read " + path + ": " + std::generic_category().message(errno));
  }
  return text.substr(0, file.gcount());
}

std::vector<Entry> ReadYamlEntries(const std::string& path) {
  std::string text = ReadSmallFile(path);
  // YAML lets a lone CR end a line, but yaml-cpp would read such a file as one long comment.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  Flattener flattener(path);
  try {
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) flattener.AddSection(document, "", 1);
    }
  } catch (const YAML::Exception& error) {
    // What follows a colon in the message is quoted from the file.
    throw UsageError(flattener.PlaceOf(error.mark) + ": cannot read this YAML (" +
                     error.msg.substr(0, error.msg.find(':')) +
                     "): " + Hint(text, error.mark.line));
  }
  return std::move(flattener.entries);
}

}  // namespace keyway
