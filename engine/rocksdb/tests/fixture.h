// A folder with a store and a database, and the processes of a test.

#pragma once

#include <barelog/rocksdb.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "open.h"
#include "records.h"

#define ASSERT_OK(status) ASSERT_EQ((status).ToString(), "OK")
#define EXPECT_ERROR(status, text) EXPECT_THAT((status).ToString(), testing::HasSubstr(text))

// That of a stub with no tail.
constexpr size_t kStubSize = 12288;

// A program that is talked to in lines. It is killed if it is still running at the end.
class Child {
 public:
  explicit Child(std::vector<std::string> command);
  Child(const Child&) = delete;
  ~Child();

  // The next line of its output or errors, or "" at their end.
  std::string Line();
  std::string Ask(const std::string& line);
  void Kill() const;
  // Ends its input, adds the rest of its output to `output`, and gives its exit status.
  int Finish(std::string* output);

 private:
  pid_t id_ = 0;
  FILE* lines_ = nullptr;
};

class Database : public testing::Test {
 protected:
  Database();
  ~Database() override;

  std::string Path(const std::string& name) const { return folder_ / name; }

  // Later opens go through this store, or with "" through no plug-in.
  void Use(const std::string& store, const std::string& store_options = "");
  rocksdb::Options OptionsFrom(const std::string& text) const;
  rocksdb::Status Open(const std::string& options = "", const std::string& name = "db");
  rocksdb::Status OpenReadOnly(const std::string& options = "");
  // The database "db" on the store "store", in another process.
  std::unique_ptr<Child> StartHost(const std::string& options = "") const;

  rocksdb::Status Put(uint64_t first, uint64_t end, bool sync = false) const;
  // How many keys from 0 on are there, with the right values.
  uint64_t Count() const;
  // How many WALs the store has.
  size_t Partitions() const;
  std::vector<std::string> Wals(const std::string& folder = "db") const;

  std::shared_ptr<rocksdb::FileSystem> file_system_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;

 private:
  std::filesystem::path folder_;
};

std::string ReadFile(const std::string& path);
void Overwrite(const std::string& path, size_t position, const std::string& bytes);
// Whether the condition comes true within a minute.
bool Eventually(const std::function<bool()>& condition);
