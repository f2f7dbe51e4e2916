// The keys and values that the tests write.

#pragma once

#include <cstdint>
#include <random>
#include <string>

inline std::string KeyOf(uint64_t number) { return "key-" + std::to_string(number); }

// It begins with "value-NUMBER:". Most have under 1 KiB, and one in 500 has up to 1.5 MiB.
inline std::string ValueOf(uint64_t number) {
  std::minstd_rand random(number * 7919 + 1);
  std::string value = "value-" + std::to_string(number) + ":";
  value.resize(value.size() + random() % (number % 500 == 499 ? 1'500'000 : 1'000));
  for (size_t at = value.find(':') + 1; at < value.size(); at += 3) {
    value[at] = static_cast<char>(random());
  }
  return value;
}
