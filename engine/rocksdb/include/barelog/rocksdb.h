// A RocksDB FileSystem that keeps WAL files in a barelog store.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Loading the library also registers "barelog://DEVICE" with FileSystem::CreateFromString.

#ifndef BARELOG_ROCKSDB_H
#define BARELOG_ROCKSDB_H

#include <rocksdb/file_system.h>

#include <cstdint>
#include <memory>
#include <string>

namespace barelog {

// Makes a file system whose WAL files go to the store on `device`, and all other files to the
// default file system. The store is opened, or made, with the first database.
//
// `device` is a path, "vfio://0000:01:00.0" or "slice://NAME@DEVICE". `options` is empty, or in
// RocksDB's form: "max_size=4G;memory_budget=64M".
[[gnu::visibility("default")]] rocksdb::Status NewFileSystem(
    const std::string& device, const std::string& options,
    std::shared_ptr<rocksdb::FileSystem>* result);

// Gives a full store room while its databases are open. It raises the store's cap to `max_size`,
// or with 0 removes it, and takes in a device that has become larger.
[[gnu::visibility("default")]] rocksdb::Status GrowStore(rocksdb::FileSystem& file_system,
                                                         uint64_t max_size);

}  // namespace barelog

#endif  // BARELOG_ROCKSDB_H
