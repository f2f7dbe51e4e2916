// A database in a process of its own, for the tests to kill or to read beside.
//
//   host DEVICE FOLDER OPTIONS
//
// It answers its open and each line of its input with a status:
//
//   put FIRST END SYNC   writes those keys
//   prepare NAME NUMBER  prepares a transaction that writes that key
//   flush, flush-wal

#include <barelog/rocksdb.h>
#include <rocksdb/convenience.h>
#include <rocksdb/utilities/transaction_db.h>

#include <iostream>

#include "records.h"

namespace {

rocksdb::Status Obey(const std::string& command, rocksdb::TransactionDB& db) {
  rocksdb::Status status;
  uint64_t number = 0;
  if (command == "put") {
    uint64_t end = 0;
    rocksdb::WriteOptions options;
    for (std::cin >> number >> end >> options.sync; status.ok() && number < end; ++number) {
      status = db.Put(options, KeyOf(number), ValueOf(number));
    }
  } else if (command == "prepare") {
    std::string name;
    std::cin >> name >> number;
    rocksdb::Transaction* transaction = db.BeginTransaction({});
    transaction->SetName(name);
    transaction->Put(KeyOf(number), ValueOf(number));
    status = transaction->Prepare();
  } else {
    status = command == "flush" ? db.Flush({}) : db.FlushWAL(false);
  }
  return status;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  std::shared_ptr<rocksdb::FileSystem> file_system;
  rocksdb::Status status = barelog::NewFileSystem(arguments[1], "", &file_system);
  const auto env = rocksdb::NewCompositeEnv(file_system);
  rocksdb::Options options;
  rocksdb::TransactionDB* db = nullptr;
  if (status.ok()) {
    status = rocksdb::GetOptionsFromString(options, arguments[3], &options);
  }
  options.create_if_missing = true;
  options.env = env.get();
  if (status.ok()) {
    status = rocksdb::TransactionDB::Open(options, {}, arguments[2], &db);
  }
  std::cout << status.ToString() << std::endl;
  for (std::string command; db != nullptr && std::cin >> command;) {
    std::cout << Obey(command, *db).ToString() << std::endl;
  }
  delete db;
}
