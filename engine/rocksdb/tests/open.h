// Opens a database in the same way under each release of RocksDB.

#pragma once

#include <rocksdb/db.h>
#include <rocksdb/version.h>

#include <memory>

// `open` takes the place for the result, which is a plain pointer before RocksDB 10.
template <typename Open>
rocksdb::Status OpenInto(std::unique_ptr<rocksdb::DB>& db, const Open& open) {
  db.reset();
#if ROCKSDB_MAJOR >= 10
  return open(&db);
#else
  rocksdb::DB* raw = nullptr;
  rocksdb::Status status = open(&raw);
  db.reset(raw);
  return status;
#endif
}
