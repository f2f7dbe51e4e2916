#include "status.h"

#include <rocksdb/slice.h>

#include <cerrno>
#include <system_error>

namespace barelog {

IOStatus Check(barelog_status status, std::string_view subject) {
  if (status >= 0) {
    return IOStatus::OK();
  }
  const std::string prefix = "barelog: " + Printable(subject);
  const char* message = barelog_last_error();
  switch (status) {
    case BARELOG_FULL:
      return IOStatus::NoSpace(prefix, message);
    case BARELOG_DAMAGED:
      return DataLoss(subject, message);
    case BARELOG_STALE_HANDLE:
      return IOStatus::PathNotFound(prefix, "the file was deleted");
    case BARELOG_NOT_STORED:
    case BARELOG_BUSY: {
      // RocksDB answers with a new WAL and a flush. It would ignore IOStatus::Busy.
      IOStatus error = IOStatus::IOError(prefix, message);
      error.SetRetryable(true);
      return error;
    }
    default:
      // RocksDB then stops writing until it is reopened, as an unknown outcome requires.
      return IOStatus::IOError(prefix, message);
  }
}

IOStatus FromErrno(std::string_view action, std::string_view path) {
  const int number = errno;
  const std::string prefix = "While " + std::string(action) + " " + Printable(path);
  const std::string message = std::generic_category().message(number);
  switch (number) {
    case ENOSPC:
    case EDQUOT:
      return IOStatus::NoSpace(prefix, message);
    case ENOENT:
      return IOStatus::PathNotFound(prefix, message);
    default:
      return IOStatus::IOError(prefix, message);
  }
}

IOStatus DataLoss(std::string_view path, std::string_view cause) {
  IOStatus error = IOStatus::IOError("barelog: " + Printable(path), cause);
  error.SetDataLoss(true);
  return error;
}

std::string Printable(std::string_view text) {
  std::string result;
  for (const char& byte : text) {
    if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7f') {
      result += "\\x" + rocksdb::Slice(&byte, 1).ToString(/*hex=*/true);
    } else {
      result += byte;
    }
  }
  return result;
}

}  // namespace barelog
