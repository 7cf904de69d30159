// The batch protocol: cells come in as JSON lines, and reports go out as JSON lines.
#pragma once

#include <cstdio>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace kernelsweep {

struct Request {
  std::string id, stage, path;
  std::map<std::string, std::string> params;
};

struct Report {
  std::string status;
  std::string reason = "";
  std::string cache = "";
  long calls = 0;
  std::vector<long long> time_ns = {};
};

struct Unsupported {
  std::string reason;
};

// Reads one JSON object into texts. Strings lose their quotes; any other value stays as written.
class JsonObject {
 public:
  explicit JsonObject(const std::string& json) : json_(json) {
    expect('{');
    while (peek() != '}') {
      std::string name = string();
      expect(':');
      members[name] = peek() == '"' ? string() : other_value();
      if (peek() == ',') ++at_;
    }
  }

  std::map<std::string, std::string> members;

 private:
  [[noreturn]] void fail() const { throw std::runtime_error("the cells file has a line that is not JSON"); }

  char next() {
    if (at_ >= json_.size()) fail();
    return json_[at_++];
  }

  char peek() {
    while (next() == ' ') continue;
    return json_[--at_];
  }

  void expect(char wanted) {
    if (peek() != wanted) fail();
    ++at_;
  }

  std::string string() {
    expect('"');
    std::string text;
    for (char character; (character = next()) != '"';) text += character == '\\' ? escaped() : character;
    return text;
  }

  char escaped() {
    switch (char code = next()) {
      case 'n': return '\n';
      case 't': return '\t';
      case 'r': return '\r';
      case 'b': return '\b';
      case 'f': return '\f';
      case 'u': {  // The file is UTF-8, so only control characters come this way.
        int value = std::stoi(std::string{next(), next(), next(), next()}, nullptr, 16);
        if (value > 0x7f) fail();
        return static_cast<char>(value);
      }
      default: return code;
    }
  }

  std::string other_value() {
    const size_t start = at_;
    for (int depth = 0;;) {
      const char character = peek();
      if (depth == 0 && (character == ',' || character == '}')) break;
      depth += (character == '{' || character == '[') - (character == '}' || character == ']');
      character == '"' ? void(string()) : void(++at_);
    }
    std::string written = json_.substr(start, at_ - start);
    return written == "null" ? "" : written;
  }

  std::string json_;
  size_t at_ = 0;
};

inline std::vector<Request> read_requests(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read the cells file " + path);
  std::vector<Request> requests;
  for (std::string line; std::getline(file, line);) {
    if (line.find('{') == std::string::npos) continue;
    auto cell = JsonObject(line).members;
    auto params = JsonObject(cell["params"].empty() ? "{}" : cell["params"]).members;
    requests.push_back({cell["id"], cell["stage"], cell["path"], params});
  }
  return requests;
}

inline std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (char character : text) {
    if (character == '"' || character == '\\') json += '\\';
    json += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
  }
  return json + '"';
}

inline void print_report(const std::string& id, const Report& report) {
  std::string json = "{\"id\":" + json_string(id) + ",\"status\":" + json_string(report.status);
  if (!report.reason.empty()) json += ",\"reason\":" + json_string(report.reason);
  if (!report.cache.empty()) json += ",\"cache\":" + json_string(report.cache);
  if (report.calls) json += ",\"calls\":" + std::to_string(report.calls);
  for (size_t i = 0; i < report.time_ns.size(); ++i)
    json += (i ? "," : ",\"time_ns\":[") + std::to_string(report.time_ns[i]);
  printf("%s%s}\n", json.c_str(), report.time_ns.empty() ? "" : "]");
  // At once, so that a later crash cannot take this cell's result with it.
  fflush(stdout);
}

}  // namespace kernelsweep
