#include "common/resp/encode.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace keyway::resp {
namespace {

std::string Header(char type, size_t number) {
  std::string out;
  AppendHeader(out, type, static_cast<int64_t>(number));
  return out;
}

}  // namespace

void AppendHeader(std::string& out, char type, int64_t number) {
  std::array<char, 24> line{type};
  char* end = std::to_chars(line.data() + 1, line.data() + line.size() - 2, number).ptr;
  *end++ = '\r';
  *end++ = '\n';
  out.append(line.data(), end - line.data());
}

void AppendBulk(std::string& out, std::string_view bytes) {
  AppendHeader(out, '$', static_cast<int64_t>(bytes.size()));
  out.reserve(out.size() + bytes.size() + 2);
  out.append(bytes).append("\r\n");
}

std::string Bulk(std::string_view bytes) {
  std::string out;
  AppendBulk(out, bytes);
  return out;
}

std::string Integer(int64_t number) {
  std::string out;
  AppendHeader(out, ':', number);
  return out;
}

std::string ArrayHeader(size_t size) { return Header('*', size); }

std::string ErrorReply(std::string_view text) {
  std::string out = "-";
  out += text;
  std::replace(out.begin(), out.end(), '\r', ' ');
  std::replace(out.begin(), out.end(), '\n', ' ');
  return out + "\r\n";
}

std::string Nil(Protocol protocol) { return protocol == Protocol::kResp3 ? "_\r\n" : "$-1\r\n"; }

std::string NilArray(Protocol protocol) {
  return protocol == Protocol::kResp3 ? "_\r\n" : "*-1\r\n";
}

std::string MapHeader(Protocol protocol, size_t pairs) {
  return protocol == Protocol::kResp3 ? Header('%', pairs) : Header('*', 2 * pairs);
}

std::string PushHeader(Protocol protocol, size_t size) {
  return Header(protocol == Protocol::kResp3 ? '>' : '*', size);
}

std::string Text(Protocol protocol, std::string_view text) {
  if (protocol == Protocol::kResp2) return Bulk(text);
  std::string out = Bulk("txt:" + std::string(text));
  out[0] = '=';
  return out;
}

}  // namespace keyway::resp
