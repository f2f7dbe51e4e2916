// No mistake of an operator loses a write silently.

#include "fixture.h"

namespace {

using testing::HasSubstr;

const std::vector<std::string>& CarelessOptions() {
  static const std::vector<std::string> options = {
      "", "wal_recovery_mode=kTolerateCorruptedTailRecords",
      "wal_recovery_mode=kSkipAnyCorruptedRecords;paranoid_checks=false"};
  return options;
}

class Written : public Database {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    ASSERT_OK(Put(0, 100, true));
    db_.reset();
  }

  void ExpectNothingLost() {
    Use("store");
    ASSERT_OK(Open());
    EXPECT_EQ(Count(), 100);
  }

  int Tool(const std::string& command, const std::string& folder, std::string* output) const {
    std::vector<std::string> words = {BUILD "/barelog-rocksdb", command,
                                      "barelog://" + Path("store")};
    if (!folder.empty()) {
      words.push_back(Path(folder));
    }
    return Child(words).Finish(output);
  }
};

TEST_F(Written, OpenWithoutThePlugInFails) {
  Use("");
  for (const std::string& options : CarelessOptions()) {
    EXPECT_ERROR(Open(options), "unknown WriteBatch tag");
    EXPECT_ERROR(OpenReadOnly(options), "unknown WriteBatch tag");
  }
  ExpectNothingLost();
}

TEST_F(Written, OpenWithAnotherStoreFailsAndNamesTheRightOne) {
  Use("other");
  EXPECT_ERROR(OpenReadOnly(), "other");
  for (const std::string& options : CarelessOptions()) {
    EXPECT_ERROR(Open(options), "It was written to " + Path("store"));
    EXPECT_ERROR(OpenReadOnly(options), "It was written to " + Path("store"));
  }
  ExpectNothingLost();
}

TEST_F(Written, OpenWithAnotherStoreFailsBehindAnEnvOfTheHost) {
  Use("other");
  rocksdb::EnvWrapper wrapper(env_.get());
  rocksdb::Options options = OptionsFrom("paranoid_checks=false");
  options.env = &wrapper;
  EXPECT_ERROR(OpenInto(db_, [&](auto* db) { return rocksdb::DB::Open(options, Path("db"), db); }),
               "It was written to");
  ExpectNothingLost();
}

TEST_F(Written, DatabaseWhoseStoreIsGoneCanBeDestroyed) {
  std::filesystem::remove(Path("store"));
  ASSERT_OK(rocksdb::DestroyDB(Path("db"), OptionsFrom("")));
  EXPECT_FALSE(std::filesystem::exists(Path("db")));
}

TEST_F(Database, OldCopyOfTheStoreIsRefused) {
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 10, true));
  std::filesystem::copy_file(Path("store"), Path("old"));
  ASSERT_OK(Put(10, 20, true));
  Use("old");
  for (const std::string& options : CarelessOptions()) {
    EXPECT_ERROR(Open(options), "may be an old copy");
  }
  Use("old", "lose_damaged_writes=true");
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 10);
}

TEST_F(Written, DamagedStubAndNewerStubAreRefused) {
  const std::string path = Wals().back();
  const std::string stub = ReadFile(path);
  Overwrite(path, stub.find("version 1"), "version 2");
  EXPECT_ERROR(Open(), "the stub of this WAL is damaged");
  const auto checksum = rocksdb::GetFileChecksumGenCrc32cFactory()->CreateFileChecksumGenerator({});
  const std::string newer = ReadFile(path);
  checksum->Update(&newer[6], newer.find('\0', 19) - 6);
  checksum->Finalize();
  const uint32_t masked =
      std::rotr(static_cast<uint32_t>(std::stoul(
                    rocksdb::Slice(checksum->GetChecksum()).ToString(true), nullptr, 16)),
                15) +
      0xa282ead8;
  Overwrite(path, 0, std::string(reinterpret_cast<const char*>(&masked), 4));
  EXPECT_ERROR(Open(), "a later release");
  Overwrite(path, 0, stub);
  ExpectNothingLost();
}

TEST_F(Written, CopyOfTheFolderLeavesTheOriginalItsWal) {
  std::filesystem::copy(Path("db"), Path("copy"));
  std::filesystem::copy(
      Path("db"), Path("linked"),
      std::filesystem::copy_options::create_hard_links | std::filesystem::copy_options::recursive);
  for (const char* name : {"copy", "linked"}) {
    ASSERT_OK(Open("", name));
    EXPECT_EQ(Count(), 100);
  }
  ExpectNothingLost();
}

TEST_F(Written, CopyInThePlaceOfTheOriginalLeavesThatItsWal) {
  std::filesystem::rename(Path("db"), Path("original"));
  std::filesystem::copy(Path("original"), Path("db"));
  ExpectNothingLost();
  ASSERT_OK(Open("", "original"));
  EXPECT_EQ(Count(), 100);
}

TEST_F(Written, DatabaseAndStoreCanBeMoved) {
  std::filesystem::rename(Path("db"), Path("moved"));
  std::filesystem::rename(Path("store"), Path("elsewhere"));
  Use("elsewhere");
  ASSERT_OK(Open("", "moved"));
  EXPECT_EQ(Count(), 100);
  db_.reset();
  std::filesystem::rename(Path("elsewhere"), Path("store"));
  EXPECT_EQ(Partitions(), 1);
}

TEST_F(Written, RemovedFolderLeavesAnOrphanThatIsListed) {
  ASSERT_OK(Open("", "gone\x1b"));
  db_.reset();
  std::filesystem::remove_all(Path("gone\x1b"));
  std::string output;
  ASSERT_EQ(Tool("orphans", "", &output), 0) << output;
  EXPECT_THAT(output, testing::MatchesRegex("rocksdb-[-0-9a-f]+\t[^\n]*/gone.x1B/[0-9]+.log\n"));
}

TEST_F(Database, DatabaseMovesOntoBarelogWithItsWal) {
  Use("");
  ASSERT_OK(Open());
  ASSERT_OK(Put(0, 50));
  Use("store");
  ASSERT_OK(Open("avoid_flush_during_recovery=true"));
  ASSERT_OK(Put(50, 100));
  ASSERT_OK(Open());
  EXPECT_EQ(Count(), 100);
  EXPECT_THAT(ReadFile(Path("store")), HasSubstr("value-99:"));
}

TEST_F(Written, ExportIsTheWayBack) {
  auto host = StartHost("WAL_ttl_seconds=1000");
  ASSERT_EQ(host->Ask("put 100 2000 0"), "OK");
  std::string output;
  EXPECT_EQ(Tool("export", "db", &output), 1);
  EXPECT_THAT(output, HasSubstr("locked"));
  host.reset();
  ASSERT_EQ(Tool("export", "db", &output), 0) << output;
  EXPECT_EQ(Partitions(), 0);
  Use("");
  ASSERT_OK(Open("WAL_ttl_seconds=1000"));
  EXPECT_EQ(Count(), 2000);
  EXPECT_THAT(ReadFile(Wals("db/archive").front()), HasSubstr("value-99:"));
}

TEST_F(Database, BadDevicesAndOptionsAreNamed) {
  std::shared_ptr<rocksdb::FileSystem> file_system;
  EXPECT_ERROR(barelog::NewFileSystem(Path("store"), "max_sise=1G", &file_system), "max_sise");
  EXPECT_ERROR(barelog::GrowStore(*rocksdb::FileSystem::Default(), 0), "not barelog's");
  ASSERT_OK(rocksdb::WriteStringToFile(env_.get(), "my thesis", Path("thesis")));
  Use("thesis");
  EXPECT_ERROR(Open(), "thesis");
  EXPECT_EQ(ReadFile(Path("thesis")), "my thesis");
  Use("store");
  auto host = StartHost();
  EXPECT_ERROR(Open("", "second"), "locked");
  host.reset();
  ASSERT_OK(Open("", "second"));
}

}  // namespace
