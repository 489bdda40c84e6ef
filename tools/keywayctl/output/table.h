#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <variant>
#include <vector>

#include "common/net/address.h"

namespace keyway {

// One value, as scripts get it and as people read it. By default it is null, and reads "-".
struct Cell {
  static Cell Text(std::string text);
  static Cell Key(std::string_view bytes);  // made printable
  static Cell Server(const Address& address);
  static Cell Servers(const std::vector<Address>& addresses);
  static Cell Number(uint64_t number);  // a name rather than an amount
  static Cell Count(int64_t count);
  static Cell Bytes(int64_t bytes);
  static Cell Time(std::time_t time);

  bool is_null() const { return std::holds_alternative<std::monostate>(value); }

  std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<std::string>> value;
  std::string text = "-";
};

// Aligned columns for people; for scripts, an array of objects under `name`.
struct Table {
  // Leaves out columns in which every cell reads "-".
  std::string ToString() const;

  std::string name;
  std::vector<std::string> columns;  // in snake_case
  std::vector<std::vector<Cell>> rows;
};

std::string FormatCount(int64_t count);                              // 1,234,567
std::string FormatCount(int64_t count, std::string_view noun);       // 1 key, 2 keys
std::string FormatBytes(int64_t bytes);                              // 1.2 MB
std::string FormatDuration(std::chrono::duration<double> duration);  // 12 ms, 3.4 s, 5m06s

}  // namespace keyway
