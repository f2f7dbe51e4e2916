// Turns the errors of barelog and of the kernel into RocksDB's.

#pragma once

#include <barelog.h>
#include <rocksdb/io_status.h>

#include <string>
#include <string_view>

#define RETURN_IF_ERROR(call)                                  \
  do {                                                         \
    if (rocksdb::IOStatus returned = (call); !returned.ok()) { \
      return returned;                                         \
    }                                                          \
  } while (false)

namespace barelog {

using rocksdb::IOStatus;

// The status of this thread's last call of the C library. `subject` is a file or a device.
IOStatus Check(barelog_status status, std::string_view subject);

// The status of this thread's last system call, which has failed.
IOStatus FromErrno(std::string_view action, std::string_view path);

// Acknowledged bytes are gone. This is no Corruption, which the default recovery mode would take
// for the end of the WAL.
IOStatus DataLoss(std::string_view path, std::string_view cause);

// Text with its control characters escaped.
std::string Printable(std::string_view text);

}  // namespace barelog
