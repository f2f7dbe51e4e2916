// Little-endian integers and CRC-32C.

#pragma once

#include <rocksdb/file_checksum.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace barelog {

static_assert(std::endian::native == std::endian::little);

template <typename Integer>
void Put(std::string& bytes, Integer value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// The caller has checked that the bytes are there.
template <typename Integer>
Integer Get(std::string_view bytes, size_t position) {
  Integer value;
  std::memcpy(&value, bytes.data() + position, sizeof value);
  return value;
}

inline uint32_t Crc32c(std::string_view bytes) {
  static const auto* const factory =
      new std::shared_ptr(rocksdb::GetFileChecksumGenCrc32cFactory());
  const auto generator = (*factory)->CreateFileChecksumGenerator({});
  generator->Update(bytes.data(), bytes.size());
  generator->Finalize();
  return __builtin_bswap32(Get<uint32_t>(generator->GetChecksum(), 0));
}

}  // namespace barelog
