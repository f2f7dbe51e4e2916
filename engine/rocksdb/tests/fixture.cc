#include "fixture.h"

#include <barelog.h>
#include <rocksdb/convenience.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <thread>

Child::Child(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  }
  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  EXPECT_EQ(posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ), 0)
      << "cannot run " << command[0] << "; see tools/check";
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  lines_ = fdopen(ends[0], "r");
}

Child::~Child() {
  Kill();
  std::string ignored;
  Finish(&ignored);
  std::fclose(lines_);
}

std::string Child::Line() {
  std::string line;
  for (int byte = 0; (byte = std::fgetc(lines_)) != EOF;) {
    if (byte != '\n') {
      line += static_cast<char>(byte);
    } else if (!line.empty()) {
      break;
    }
  }
  return line;
}

std::string Child::Ask(const std::string& line) {
  send(fileno(lines_), (line + "\n").data(), line.size() + 1, MSG_NOSIGNAL);
  return Line();
}

void Child::Kill() const {
  if (id_ != 0) {
    kill(id_, SIGKILL);
  }
}

int Child::Finish(std::string* output) {
  shutdown(fileno(lines_), SHUT_WR);
  for (std::string line; !(line = Line()).empty();) {
    *output += line + "\n";
  }
  int status = -1;
  if (id_ != 0) {
    waitpid(std::exchange(id_, 0), &status, 0);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

Database::Database() {
  // The build's file system is a real one, which /tmp may not be.
  std::string name = BUILD "/test-XXXXXX";
  folder_ = mkdtemp(name.data());
  Use("store");
}

Database::~Database() {
  Use("");
  std::filesystem::remove_all(folder_);
}

void Database::Use(const std::string& store, const std::string& store_options) {
  db_.reset();
  env_.reset();
  file_system_ = rocksdb::FileSystem::Default();
  if (!store.empty()) {
    ASSERT_OK(barelog::NewFileSystem(Path(store), store_options, &file_system_));
  }
  env_ = rocksdb::NewCompositeEnv(file_system_);
}

rocksdb::Options Database::OptionsFrom(const std::string& text) const {
  rocksdb::Options options;
  EXPECT_EQ(rocksdb::GetOptionsFromString(options, text, &options).ToString(), "OK");
  options.create_if_missing = true;
  options.env = env_.get();
  return options;
}

rocksdb::Status Database::Open(const std::string& options, const std::string& name) {
  return OpenInto(
      db_, [&](auto* db) { return rocksdb::DB::Open(OptionsFrom(options), Path(name), db); });
}

rocksdb::Status Database::OpenReadOnly(const std::string& options) {
  return OpenInto(db_, [&](auto* db) {
    return rocksdb::DB::OpenForReadOnly(OptionsFrom(options), Path("db"), db);
  });
}

std::unique_ptr<Child> Database::StartHost(const std::string& options) const {
  auto host = std::make_unique<Child>(
      std::vector<std::string>{BUILD "/host", Path("store"), Path("db"), options});
  EXPECT_EQ(host->Line(), "OK");
  return host;
}

rocksdb::Status Database::Put(uint64_t first, uint64_t end, bool sync) const {
  rocksdb::WriteOptions options;
  options.sync = sync;
  rocksdb::Status status;
  for (uint64_t number = first; status.ok() && number < end; ++number) {
    status = db_->Put(options, KeyOf(number), ValueOf(number));
  }
  return status;
}

uint64_t Database::Count() const {
  uint64_t count = 0;
  for (std::string value; db_->Get({}, KeyOf(count), &value).ok() && value == ValueOf(count);) {
    ++count;
  }
  return count;
}

size_t Database::Partitions() const {
  barelog_options options{};
  options.size = sizeof options;
  options.flags = BARELOG_OPEN_READ_ONLY;
  barelog_store* store = nullptr;
  barelog_entries* entries = nullptr;
  EXPECT_EQ(barelog_store_open(Path("store").c_str(), &options, &store), BARELOG_OK);
  EXPECT_EQ(barelog_store_partitions(store, &entries), BARELOG_OK);
  const size_t count = entries != nullptr ? entries->count : 0;
  barelog_entries_free(entries);
  barelog_store_free(store);
  return count;
}

std::vector<std::string> Database::Wals(const std::string& folder) const {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(Path(folder))) {
    if (entry.path().extension() == ".log") {
      paths.push_back(entry.path());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string ReadFile(const std::string& path) {
  std::string bytes;
  EXPECT_TRUE(rocksdb::ReadFileToString(rocksdb::Env::Default(), path, &bytes).ok()) << path;
  return bytes;
}

void Overwrite(const std::string& path, size_t position, const std::string& bytes) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  EXPECT_TRUE(file.seekp(static_cast<std::streamoff>(position)) << bytes) << path;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}
